//! The `plimsoll` command, built again here because cargo gives a test only its own package's programs.

fn main() -> std::process::ExitCode {
    plimsoll_cli::main()
}
