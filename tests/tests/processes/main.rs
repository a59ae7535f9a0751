//! Real processes: the `plimsoll` command, writers that are killed, and a browser.
#![cfg(unix)]

mod browser;
mod chaos;
mod commands;
mod crashes;
mod limits;
mod manners;
mod names;
mod operating;
mod rooms;
mod traces;

use std::process::Stdio;
use std::time::Duration;

use nix::sys::signal::Signal;
use plimsoll_tests::shell::*;
use serde_json::Value;

const PLIMSOLL: &str = env!("CARGO_BIN_EXE_plimsoll-under-test");
