//! States and messages in words.

use std::fmt;

use plimsoll_spec::stream::{Announcement, Change, Input, Positions};

use crate::stream::actors::{Caller, Session, Stage};
use crate::stream::{Message, Setup, System};

pub fn describe(f: &mut fmt::Formatter<'_>, system: &System, setup: &Setup) -> fmt::Result {
    let (database, roster) = (&system.database, system.roster());
    writeln!(f, "safe {}, sequence {}", system.safe(setup), database.ledger.sequence)?;
    let members: Vec<_> =
        roster.members.values().map(|entry| format!("{} (max {})", entry.name.as_str(), entry.max)).collect();
    writeln!(
        f,
        "roster, epoch {}: {}",
        roster.epoch,
        if members.is_empty() { "empty".into() } else { members.join(", ") }
    )?;
    for who in setup.everyone() {
        let process = &system.processes[who];
        let positions = process.positions().map_or("not running".to_owned(), positions_in_words);
        write!(f, "{}: {positions}", setup.name(who))?;
        writeln!(f, "{}", if process.must_reread { "; must poll, for its roster is stale" } else { "" })?;
        if let Some(node) = system.node(who) {
            let others = database.ledger.members().filter(|tenant| tenant.owner != who);
            write!(f, "    has seen {}", node.seen())?;
            for other in others {
                write!(
                    f,
                    ", and max {} of {}",
                    node.max_token_of(other.incarnation),
                    setup.name(other.owner)
                )?;
            }
            writeln!(f)?;
        }
        for session in database.sessions.iter().filter(|session| session.owner == who) {
            writeln!(f, "    {}", write_in_words(session, system, setup))?;
        }
        if let Some(page) = process.reading.page {
            writeln!(f, "    has planned a page after {}", page.after)?;
        }
        if let Some(announcement) = system.network.delayed_from(who) {
            writeln!(f, "    delayed: {}", announcement_in_words(announcement))?;
        }
        if let Some(message) = system.network.late_for(who) {
            writeln!(f, "    late: {}", message_in_words(message))?;
        }
    }
    Ok(())
}

fn write_in_words(session: &Session, system: &System, setup: &Setup) -> String {
    let ids =
        if session.ids.is_empty() { "a request".to_owned() } else { format!("ID {}", session.id_set(setup)) };
    let stage = match session.stage {
        Stage::Asking if session.ids.is_empty() => "waits for the sequence",
        Stage::Asking => "is taken, and not yet stamped with the epoch",
        Stage::Answered => "is on its way to the writer",
        Stage::Open => "is open",
        Stage::Committed => "has committed, and the writer has not heard",
        Stage::RolledBack => "was rolled back, and the writer has not heard",
    };
    let caller = match session.caller {
        _ if !system.database.ledger.is_member(session.ticket.incarnation) => {
            "; its writer is out of the roster"
        }
        Caller::Waiting => "",
        Caller::HungUp | Caller::Blind => "; it was abandoned",
        Caller::Gone => "; nobody waits for it",
    };
    format!("{ids} {stage}{caller}")
}

fn announcement_in_words(announcement: &Announcement) -> String {
    let Announcement { max, upto, finished, epoch, .. } = announcement;
    let finished = if finished.is_empty() { String::new() } else { format!(", finished {finished}") };
    format!("max {max}, upto {upto}{finished}, epoch {epoch}")
}

pub fn message_in_words(message: &Message) -> String {
    match message {
        Message::Begin(..) => "IDs, please".into(),
        Message::HangUp(_) | Message::Died | Message::Broken(_) => "connection lost".into(),
        Message::Settle(_) => "how did it end?".into(),
        Message::Roster { change: Some(Change::Join { name, .. }), .. } => {
            format!("join as {}", name.as_str())
        }
        Message::Roster { change: Some(Change::Renew { max, .. }), .. } => format!("renew, max {max}"),
        Message::Roster { change: Some(_), .. } => "leave".into(),
        Message::Roster { change: None, .. } => "roster?".into(),
        Message::Fetch(page) => format!("rows after {}?", page.after),
        Message::Rows(_, rows, _) => format!("rows {rows:?}"),
        Message::Hold(.., message) => message_in_words(message),
        Message::Input(Input::Heard(announcement)) => announcement_in_words(announcement),
        Message::Input(Input::Granted { grant, .. }) => format!("ID {}, epoch {}", grant.ids, grant.epoch),
        Message::Input(Input::Committed { grant, .. }) => format!("committed {}", grant.ids),
        Message::Input(Input::Roster(roster) | Input::Joined { roster, .. }) => {
            format!("epoch {}, sequence {}", roster.epoch, roster.seen)
        }
        Message::Input(_) => "rolled back".into(),
    }
}

pub fn positions_in_words(positions: Positions) -> String {
    let tokens = positions.min.zip(positions.max).map(|(min, max)| format!(", min {min}, max {max}"));
    format!("upto {}{}", positions.upto, tokens.unwrap_or_default())
}
