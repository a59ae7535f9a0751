//! The worlds of safeguards that `plimsoll check` runs. `docs/verification.md` lists their sizes.

use std::fmt;

use plimsoll_spec::stream::Safeguard as Invariant;

use super::history::Allow::{
    Bus, DirectWrites, Dumps, Eviction, OldAnnouncement, Polling, Reads, Reservations, Skips, Tokens,
};
use super::{Mutant, adoption, consumers, history, keys, pages, tickets};
use crate::Suite;
use crate::machine::family;

family!(
    "safeguard": History(history), Tickets(tickets), Pages(pages), Consumers(consumers), Keys(keys), Adoption(adoption)
);

fn suite(suite: Suite) -> Vec<(&'static str, Bounds)> {
    let history = |name, writers, writes, failures, options| {
        (name, Bounds::History(history::Bounds { writers, writes, failures, options }))
    };
    let tickets = |name, writers, writes, forgeries, setbacks| {
        (name, Bounds::Tickets(tickets::Bounds { writers, writes, deletions: 1, forgeries, setbacks }))
    };
    let pages = |name, ids, follows_upto| (name, Bounds::Pages(pages::Bounds { ids, follows_upto }));
    let cursor = |name, bounds| (name, Bounds::Consumers(bounds));
    let adoption = |name, is_rolling, plain_inserts, requests, polls, outages| {
        (name, Bounds::Adoption(adoption::Bounds { is_rolling, plain_inserts, requests, polls, outages }))
    };
    let one = consumers::Bounds { holders: 1, entries: 3, claims: 2, resets: 1, ..Default::default() };
    let two = consumers::Bounds { holders: 2, ticks: 1, lost_replies: 1, resets: 0, ..one };
    match suite {
        Suite::Quick => vec![
            history("failover", 2, 2, 1, &[DirectWrites, Bus, OldAnnouncement, Reads]),
            history("failover-reservations", 2, 2, 1, &[Reservations, Bus, Reads]),
            history("failover-eviction", 1, 2, 1, &[Reservations, Polling, Eviction, Reads, Skips]),
            history("failover-tokens", 2, 2, 1, &[DirectWrites, Bus, Tokens]),
            history("restore", 1, 2, 1, &[DirectWrites, Reservations, Polling, Reads, Dumps]),
            history("two-failovers", 1, 2, 2, &[DirectWrites, Polling, Reads]),
            history("failover-merged-token", 2, 3, 1, &[Reservations, Tokens]),
            tickets("tickets", 1, 3, 1, 0),
            tickets("sequence-set-back", 2, 2, 0, 1),
            pages("pages", 5, true),
            pages("pages-beyond-upto", 5, false),
            cursor(
                "cursor-takeover",
                consumers::Bounds { claims: 3, ticks: 2, resets: 1, mix_ups: true, ..two },
            ),
            cursor("cursor-trim", consumers::Bounds { trims: 2, resets: 1, ..two }),
            cursor("cursor-purge", consumers::Bounds { purges: 2, any_start: true, ..one }),
            cursor(
                "cursor-trim-and-purge",
                consumers::Bounds { trims: 1, purges: 1, any_start: true, ..one },
            ),
            ("idempotency-keys", Bounds::Keys(keys::Bounds { writers: 2, keys: 2, entries: 4, ticks: 4 })),
            adoption("adoption", true, 2, 3, 2, 0),
            adoption("guard-down", false, 1, 3, 2, 1),
        ],
        Suite::Deep => vec![
            history("failover-deep", 2, 3, 1, &[DirectWrites, Bus, OldAnnouncement, Reads, Tokens]),
            history("restore-deep", 2, 2, 1, &[Reservations, Polling, Reads, Dumps]),
            history(
                "two-failovers-deep",
                1,
                2,
                2,
                &[DirectWrites, Reservations, Bus, Polling, Tokens, Dumps],
            ),
            tickets("sequence-set-back-deep", 1, 3, 1, 2),
            cursor(
                "cursor-deep",
                consumers::Bounds { trims: 1, purges: 1, resets: 1, any_start: true, ..two },
            ),
            adoption("adoption-deep", true, 2, 3, 2, 1),
        ],
    }
}

impl fmt::Display for Bounds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::History(bounds) => bounds.fmt(f),
            Self::Tickets(bounds) => bounds.fmt(f),
            Self::Pages(bounds) => bounds.fmt(f),
            Self::Consumers(bounds) => bounds.fmt(f),
            Self::Keys(bounds) => bounds.fmt(f),
            Self::Adoption(bounds) => bounds.fmt(f),
        }
    }
}
