//! Processes that vie for one cursor, while entries are trimmed and purged and an operator resets or drops the cursor.
//!
//! Nobody renews a lease, and anyone may pause for any time between two moves.

mod holder;
mod store;
mod truth;

use std::fmt;

use plimsoll_spec::stream::{Bookmark, Position, Safeguard, Term};

use self::holder::Holder;
use self::store::{Deletion, Store};
use self::truth::Truth;
use super::Mutant;
use super::ids::Ids;
use crate::machine::{Machine, Moves, counted};

#[derive(Clone, Debug, Default)]
pub struct Bounds {
    pub holders: u8,
    /// The last is appended meanwhile.
    pub entries: u8,
    pub claims: u8,
    /// Each ends every lease.
    pub ticks: u8,
    pub lost_replies: u8,
    pub trims: u8,
    pub purges: u8,
    /// They include dropping the cursor.
    pub resets: u8,
    /// Otherwise a new cursor starts at the beginning.
    pub any_start: bool,
    /// Whether a holder may be handed a batch that is not its own.
    pub mix_ups: bool,
}

#[derive(Clone, PartialEq, Hash)]
pub struct State {
    store: Store,
    now: u64,
    holders: Vec<Holder>,
    /// A trim, and a purge.
    planned: [Option<Deletion>; 2],
    spent: Spent,
    truth: Truth,
}

#[derive(Clone, Default, PartialEq, Hash)]
struct Spent {
    terms: u8,
    claims: u8,
    lost_replies: u8,
    deletions: [u8; 2],
    resets: u8,
}

impl Machine for Bounds {
    type Invariant = Safeguard;
    type Mutant = Mutant;
    type State = State;
    const INVARIANTS: &[Safeguard] = &[
        Safeguard::EffectsOnce,
        Safeguard::OneHolder,
        Safeguard::UnreadStays,
        Safeguard::MissedIsTold,
        Safeguard::NoFalseAlarm,
    ];

    fn start(&self) -> State {
        let (store, holders) =
            (Store::new(self.entries.into()), vec![Holder::StandingBy; self.holders.into()]);
        State { store, now: 0, holders, planned: [None; 2], spent: Spent::default(), truth: Truth::default() }
    }

    fn moves(&self, state: &State, mutant: Option<Mutant>, out: &mut Moves<State>) {
        // The truth keeps only the first harm.
        if state.truth.is_harmed() {
            return;
        }
        (0..state.holders.len()).for_each(|who| self.holder_moves(state, who, mutant, out));
        self.deletions(state, mutant, out);
        let Store { end, cursor, .. } = state.store;
        if end <= self.entries.into() {
            out.add(format_args!("entry {} is appended", end + 1), |next| {
                (next.store.end, next.store.entries) = (end + 1, state.store.entries | Ids::one(end + 1));
            });
        }
        if state.now < self.ticks.into() {
            out.add(format_args!("time passes"), |next| next.now += 1);
        }
        if state.spent.resets < self.resets {
            for position in 1..=end {
                out.add(format_args!("the cursor is reset to {position}"), |next| {
                    next.spent.resets += 1;
                    let new = Bookmark::reset(Position::new(position), next.draw_term());
                    next.reset(cursor, new, mutant);
                });
            }
            out.add(format_args!("the cursor is dropped"), |next| {
                next.spent.resets += 1;
                if next.store.replace(cursor, None, mutant) {
                    next.truth.dropped();
                }
            });
        }
    }

    fn violation(&self, state: &State, invariant: Safeguard) -> Option<String> {
        state.truth.harm(invariant).map(str::to_owned)
    }

    fn witnesses(&self, state: &State) -> Vec<(&'static str, bool)> {
        let State { store, holders, truth, .. } = state;
        let outdone =
            |is: fn(&Holder) -> bool| (0..).zip(holders).any(|(who, it)| is(it) && !truth.is_holder(who));
        let is_at_end = store.cursor.is_some_and(|cursor| cursor.position.get() > self.entries.into());
        let is_overtaken = state.planned.iter().flatten().any(|&deletion| {
            !deletion.force && store.cursor.is_some_and(|cursor| cursor.position.get() < deletion.last)
        });
        let mut cases = vec![
            ("the cursor reaches the end", is_at_end),
            (
                "a holder works on after it has lost the cursor",
                outdone(|it| matches!(it, Holder::Working(..))),
            ),
            ("a cursor gets in the way of a planned deletion", is_overtaken),
            (
                "a consumer is told of missed entries",
                holders.contains(&Holder::Failed) && truth.misses_entries(),
            ),
            (
                "a former holder finds entries gone that the cursor does not miss",
                outdone(|it| matches!(it, Holder::Doubting(_))) && !truth.misses_entries(),
            ),
        ];
        if self.trims + self.purges == 0 {
            cases.truncate(2);
        }
        cases
    }
}

impl Bounds {
    fn deletions(&self, state: &State, mutant: Option<Mutant>, out: &mut Moves<State>) {
        for (place, (words, most)) in [("trim", self.trims), ("purge", self.purges)].into_iter().enumerate() {
            let is_purge = place == 1;
            if let Some(deletion) = state.planned[place] {
                out.add(format_args!("the {words} deletes"), |next| {
                    next.planned[place] = None;
                    let entries = next.store.delete(deletion, mutant);
                    next.truth.deleted(entries, is_purge, deletion.force);
                });
            } else if state.spent.deletions[place] < most {
                let both = |last| [false, true].map(|force| Deletion { is_purge, last, force });
                for deletion in state.store.entries.iter().flat_map(both).filter(|&it| state.store.plan(it)) {
                    let forced = if deletion.force { "forced " } else { "" };
                    let reach = if is_purge { "of" } else { "through" };
                    out.add(format_args!("a {forced}{words} {reach} {} is planned", deletion.last), |next| {
                        next.planned[place] = Some(deletion);
                        next.spent.deletions[place] += 1;
                    });
                }
            }
        }
    }
}

impl State {
    fn next_term(&self) -> Term {
        Term::new(u64::from(self.spent.terms) + 1)
    }

    fn draw_term(&mut self) -> Term {
        let term = self.next_term();
        self.spent.terms += 1;
        term
    }

    fn reset(&mut self, old: Option<Bookmark>, new: Bookmark, mutant: Option<Mutant>) {
        if self.store.replace(old, Some(new), mutant) {
            self.truth.reset(new.position.get(), old.is_none_or(|old| old.position != new.position));
        }
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "time {}\n{}", self.now, self.store)?;
        (0..).zip(&self.holders).try_for_each(|(who, holder)| writeln!(f, "{}: {holder}", holder::name(who)))
    }
}

impl fmt::Display for Bounds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&counted(&[
            (self.holders, "holder", "s"),
            (self.entries, "ID", "s"),
            (self.claims, "claim", "s"),
            (self.ticks, "tick", "s"),
            (self.lost_replies, "unheard commit", "s"),
            (self.trims, "trim", "s"),
            (self.purges, "purge", "s"),
            (self.resets, "reset", "s"),
        ]))?;
        f.write_str(if self.any_start { ", any start" } else { "" })?;
        f.write_str(if self.mix_ups { ", batches of another stream" } else { "" })
    }
}
