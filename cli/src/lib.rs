//! The `plimsoll` command: arguments and printing.

mod commands;
mod progress;
mod store;
mod terminal;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use commands::model::{check, check_trace, explore, mutants, replay};
use commands::stream::{adopt, append, cursor, evict, new_history, schema, status, tail, trim};
use commands::{room, synapse};

/// Streams that many writers commit to out of order, and the model that checks them.
#[derive(Parser)]
#[command(
    name = "plimsoll",
    version,
    after_help = "Exit status: 0 fine, 1 a check found a violation, 2 any error."
)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Check(check::Check),
    Mutants(mutants::Mutants),
    Explore(explore::Explore),
    Replay(replay::Replay),
    CheckTrace(check_trace::CheckTrace),
    Append(append::Append),
    Tail(tail::Tail),
    Status(status::Status),
    Evict(evict::Evict),
    #[command(subcommand, visible_alias = "cursors")]
    Cursor(cursor::Cursor),
    Trim(trim::Trim),
    Adopt(adopt::Adopt),
    NewHistory(new_history::NewHistory),
    Schema(schema::Schema),
    #[command(subcommand, visible_alias = "rooms")]
    Room(room::Room),
    #[command(subcommand)]
    Synapse(synapse::Synapse),
}

/// How a command that ran to its end came out.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Verdict {
    Fine,
    Violation,
}

/// Public only so that the tests of another package can build the same program.
#[doc(hidden)]
pub fn main() -> ExitCode {
    let command = match Arguments::try_parse() {
        Ok(arguments) => arguments.command,
        Err(mistake) if mistake.use_stderr() => {
            _ = write!(io::stderr(), "{}", terminal::without_passwords(&mistake.to_string()));
            return ExitCode::from(2);
        }
        Err(help) => help.exit(),
    };
    let warnings = tracing_subscriber::filter::LevelFilter::WARN;
    tracing_subscriber::fmt()
        .with_writer(io::stderr)
        .with_max_level(warnings)
        .with_target(false)
        .without_time()
        .init();
    // A check that could not print its verdict has not passed.
    let only_lists = matches!(
        command,
        Command::Mutants(_)
            | Command::Tail(_)
            | Command::Status(_)
            | Command::Cursor(_)
            | Command::Schema(_)
            | Command::Room(_)
    ) || matches!(&command, Command::Synapse(command) if command.only_lists());
    let result = match command {
        Command::Check(command) => command.run(),
        Command::Mutants(command) => command.run(),
        Command::Explore(command) => command.run(),
        Command::Replay(command) => command.run(),
        Command::CheckTrace(command) => block_on(command.run()),
        Command::Append(command) => block_on(command.run()),
        Command::Tail(command) => block_on(command.run()),
        Command::Status(command) => block_on(command.run()),
        Command::Evict(command) => block_on(command.run()),
        Command::Cursor(command) => block_on(command.run()),
        Command::Trim(command) => block_on(command.run()),
        Command::Adopt(command) => block_on(command.run()),
        Command::NewHistory(command) => block_on(command.run()),
        Command::Schema(command) => command.run(),
        Command::Synapse(command) => block_on(command.run()),
        Command::Room(command) => block_on(command.run()),
    };
    match result {
        Ok(Verdict::Fine) => ExitCode::SUCCESS,
        Ok(Verdict::Violation) => ExitCode::from(1),
        Err(error) if terminal::is_closed_pipe(&error) => ExitCode::from(if only_lists { 0 } else { 2 }),
        Err(error) => {
            _ = writeln!(io::stderr(), "error: {}", terminal::error_text(&error));
            ExitCode::from(2)
        }
    }
}

fn block_on(command: impl Future<Output = anyhow::Result<Verdict>>) -> anyhow::Result<Verdict> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(command);
    // A thread may be stuck on a pipe that nobody reads.
    runtime.shutdown_background();
    result
}
