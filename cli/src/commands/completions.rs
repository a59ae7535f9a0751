//! `plimsoll completions`

use std::io::{self, Write};

use anyhow::Result;
use clap_complete::Shell;

use crate::Verdict;

/// Print the script that completes commands and flags in your shell
#[derive(clap::Args)]
pub struct Completions {
    /// The shell
    shell: Shell,
}

impl Completions {
    pub fn run(self) -> Result<Verdict> {
        // The generator panics if it cannot write.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut crate::command(), "plimsoll", &mut script);
        io::stdout().write_all(&script)?;
        Ok(Verdict::Fine)
    }
}
