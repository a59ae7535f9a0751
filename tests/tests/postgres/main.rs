//! The library and the command on real servers. Each test has a PostgreSQL of its own, and uses it as an
//! ordinary role. A second `open` stands for another process.
#![cfg(unix)]

mod adoption;
mod buses;
mod cursor_ahead;
mod fence;
mod history;
mod own_tables;
mod refusals;
mod service;
mod setup;
mod stalls;
mod tickets;

use std::time::Duration;

use plimsoll::*;
use plimsoll_servers::{PATIENCE, PostgresServer, connect};
use plimsoll_tests::shop::{open, *};
use tokio::time::{sleep, timeout};
use tokio_postgres::{Client, IsolationLevel};
