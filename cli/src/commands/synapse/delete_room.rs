//! `plimsoll synapse delete-room`

use std::io::Read;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use plimsoll_synapse::Error;
use plimsoll_synapse::database::{Location, Repair};
use plimsoll_synapse::deletion::{AdminApi, Remains, delete_room};

use super::state::Change;
use crate::Verdict;
use crate::progress::Bar;
use crate::terminal::counted;

/// Delete a huge room in small transactions, and block it
///
/// Synapse shuts the room, this clears its large tables, and Synapse purges the rest. It can be interrupted and run
/// again. Without --apply it shows what is left of the room.
#[derive(clap::Args)]
pub struct DeleteRoom {
    #[command(flatten)]
    change: Change,
    /// The room's ID
    room: String,
    /// Where Synapse's admin API is, such as http://localhost:8008 [default: from the configuration]
    #[arg(long, value_name = "URL")]
    url: Option<String>,
    /// A file with an administrator's access token [default: the variable SYNAPSE_ADMIN_TOKEN]
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
}

impl DeleteRoom {
    pub async fn run(self) -> Result<Verdict> {
        let location = self.change.database.for_repair()?;
        let look = async || Repair::dry_run(&location).await?.remains(&self.room).await;
        if !self.change.apply {
            let remains = look().await?;
            self.change.conclude(&remains, &in_words(&remains))?;
            return Ok(Verdict::Fine);
        }
        let (api, mut bar) = (self.api()?, Bar::new());
        let deleted = delete_room(&location, &api, &self.room, &mut move |doing, done, total| {
            bar.show(doing, done, total)
        })
        .await;
        let remains = match (deleted, look().await) {
            (Ok(remains), _) => remains,
            (Err(error), Ok(remains)) => {
                let next = match (&error, &location) {
                    (Error::Admin(_), Location::Sqlite(_)) if remains.is_blocked => {
                        "Start Synapse, and run this again to finish"
                    }
                    _ => "Run this again to go on",
                };
                bail!("{:#}. {} {next}.", anyhow::Error::from(error), in_words(&remains))
            }
            (Err(error), Err(_)) => bail!(error),
        };
        self.change.conclude(&remains, &in_words(&remains))?;
        ensure!(!remains.exists, "Synapse has not purged the room; its log says why");
        ensure!(
            remains.events + remains.groups == 0,
            "some of the room is left, since it is still marked as in use"
        );
        Ok(Verdict::Fine)
    }

    fn api(&self) -> Result<AdminApi> {
        let mut token = String::new();
        match &self.token_file {
            // The file's name is not repeated, in case it is the token itself.
            Some(path) => {
                _ = std::fs::File::open(path)
                    .and_then(|file| file.take(4096).read_to_string(&mut token))
                    .context("cannot read --token-file")?
            }
            None => {
                token = std::env::var("SYNAPSE_ADMIN_TOKEN")
                    .ok()
                    .context("give an administrator's token with --token-file, or in SYNAPSE_ADMIN_TOKEN")?
            }
        }
        let url = self.url.clone().or(self.change.database.find()?.1.and_then(|config| config.client_url()));
        Ok(AdminApi::new(
            &url.context("say with --url where Synapse listens, such as http://localhost:8008")?,
            &token,
        )?)
    }
}

fn in_words(remains: &Remains) -> String {
    let (events, groups) =
        (counted(remains.events, "event", "events"), counted(remains.groups, "state group", "state groups"));
    match (remains.exists, remains.is_blocked) {
        (false, _) if remains.events + remains.groups == 0 => {
            "The room is deleted, and stays blocked.".to_owned()
        }
        (false, _) => format!("Synapse has deleted the room, and has left {events} and {groups}."),
        (true, is_blocked) => format!(
            "The room has {events}, {groups} and {}, and is {}.",
            counted(remains.members, "local member", "local members"),
            if is_blocked { "blocked" } else { "not blocked" }
        ),
    }
}
