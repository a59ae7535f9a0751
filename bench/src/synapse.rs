//! Synapse's own ID generator, run by `synapse_peer.py`.

use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::rounds::Sample;

pub struct Synapse {
    python: PathBuf,
    url: String,
}

impl Synapse {
    pub fn new(python: PathBuf, url: String) -> Self {
        Self { python, url }
    }

    pub fn write(&self, width: usize, turn: Duration) -> Result<Sample> {
        self.run(&["write", &width.to_string(), &turn.as_secs_f64().to_string()])
    }

    pub fn in_memory(&self, count: u32, is_stuck: bool) -> Result<Sample> {
        self.run(&[if is_stuck { "stuck" } else { "memory" }, &count.to_string()])
    }

    fn run(&self, arguments: &[&str]) -> Result<Sample> {
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/synapse_peer.py");
        let output = Command::new(&self.python).args([script, &self.url]).args(arguments).output();
        let output = output.with_context(|| format!("cannot run {:?}", self.python))?;
        ensure!(output.status.success(), "Synapse failed: {}", String::from_utf8_lossy(&output.stderr));
        let (value, missed) = serde_json::from_slice(&output.stdout)?;
        Ok(Sample { value, missed })
    }
}
