//! The worlds of rooms that `plimsoll check` runs. `docs/verification.md` lists their sizes.

use std::fmt;

use plimsoll_spec::room::Invariant;

use super::groups::Goal::{Compress, Purge};
use super::{Mutant, deletion, groups, sends};
use crate::Suite;
use crate::machine::{counted, family};

family!("room": Sends(sends), Groups(groups), Deletion(deletion));

fn suite(suite: Suite) -> Vec<(&'static str, Bounds)> {
    let sends = |name, processes, sends, remote, crashes| {
        (name, Bounds::Sends(sends::Bounds { processes, sends, remote, crashes }))
    };
    let groups = |name, groups, keys, hops, planners, writes, crashes| {
        (name, Bounds::Groups(groups::Bounds { groups, keys, hops, planners, writes, crashes }))
    };
    let deletion = |name, deleters, rows, crashes| {
        (name, Bounds::Deletion(deletion::Bounds { deleters, rows, crashes }))
    };
    match suite {
        Suite::Quick => vec![
            sends("room-sends", 2, 3, 0, 1),
            sends("room-forks", 2, 3, 2, 1),
            groups("room-small", 3, 1, 2, &[Purge], 1, 1),
            groups("room-purge", 4, 2, 3, &[Purge], 0, 0),
            groups("room-purge-writer", 3, 2, 2, &[Purge], 1, 1),
            groups("room-compress", 4, 2, 2, &[Compress], 0, 0),
            groups("room-compress-writer", 3, 2, 1, &[Compress], 1, 1),
            groups("room-two-planners", 3, 2, 2, &[Purge, Compress], 0, 0),
            deletion("room-deletion", 2, 2, 1),
        ],
        Suite::Deep => vec![
            sends("room-sends-deep", 3, 3, 1, 1),
            groups("room-purge-deep", 5, 2, 4, &[Purge], 0, 0),
            groups("room-purge-writer-deep", 4, 2, 2, &[Purge], 1, 1),
            groups("room-compress-writer-deep", 4, 2, 2, &[Compress], 1, 1),
            deletion("room-deletion-deep", 3, 3, 2),
        ],
    }
}

impl fmt::Display for Bounds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counts = match *self {
            Bounds::Sends(sends::Bounds { processes, sends, remote, crashes }) => vec![
                (processes, "process", "es"),
                (sends, "send", "s"),
                (remote, "remote event", "s"),
                (crashes, "crash", "es"),
            ],
            Bounds::Groups(groups::Bounds { groups, keys, hops, planners, writes, crashes }) => {
                let goals: Vec<_> = planners.iter().map(ToString::to_string).collect();
                write!(f, "{}: ", goals.join(" beside "))?;
                vec![
                    (groups, "group", "s"),
                    (keys, "key", "s"),
                    (hops, "hop", "s"),
                    (writes, "write", "s"),
                    (crashes, "crash", "es"),
                ]
            }
            Bounds::Deletion(deletion::Bounds { deleters, rows, crashes }) => {
                write!(f, "2 tables, a job, ")?;
                vec![(deleters, "deleter", "s"), (rows, "row", "s in each"), (crashes, "crash", "es")]
            }
        };
        f.write_str(&counted(&counts))
    }
}
