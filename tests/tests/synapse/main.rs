//! `plimsoll synapse`, on recorded data and on real servers.
#![cfg(unix)]

mod cluster;
mod recorded;
mod repairs;
mod tables;

use plimsoll_tests::shell::*;
use serde_json::{Value, json};

const PLIMSOLL: &str = env!("CARGO_BIN_EXE_plimsoll-under-test");
