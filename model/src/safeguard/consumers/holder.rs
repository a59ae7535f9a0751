//! A process that claims the cursor, reads an entry, and moves the cursor in the transaction of that entry's effect.

use std::fmt;

use plimsoll_spec::stream::{Bookmark, Lease, Millis, Move, Position, Scan, Start, Term, Told};

use super::store::Gone;
use super::{Bounds, State};
use crate::machine::Moves;
use crate::safeguard::Mutant;
use crate::safeguard::ids::Ids;
use crate::safeguard::members::id;

const LEASE: u64 = 1;

#[derive(Clone, PartialEq, Hash)]
pub enum Holder {
    StandingBy,
    /// It has read the cursor, and wants to replace it: by its claim, or by a new cursor's start.
    Replacing {
        old: Option<Bookmark>,
        new: Bookmark,
    },
    Holding(Tenure),
    /// A mutant has read what is gone, and has yet to read the rows.
    Warned(Tenure, Gone),
    /// It has the rows, and has yet to read what is gone.
    Fetched(Tenure, Batch),
    Working(Tenure, Batch),
    /// Its page lacks entries.
    Doubting(Tenure),
    Failed,
}

#[derive(Clone, Copy, PartialEq, Hash)]
pub struct Tenure {
    term: Term,
    position: Position,
    told: Told,
}

#[derive(Clone, Copy, PartialEq, Hash)]
pub struct Batch {
    /// Whether it was read from this stream, for this cursor.
    is_own: bool,
    entries: Ids,
    to: Position,
}

pub fn name(who: usize) -> char {
    char::from(b'p' + who as u8)
}

impl Bounds {
    pub(super) fn holder_moves(
        &self,
        state: &State,
        who: usize,
        mutant: Option<Mutant>,
        out: &mut Moves<State>,
    ) {
        let mut add = |words: &str, step: &dyn Fn(&mut State) -> Holder| {
            out.add(format_args!("{} {words}", name(who)), |next| next.holders[who] = step(next));
        };
        let store = &state.store;
        match state.holders[who] {
            Holder::StandingBy if state.spent.claims < self.claims && store.cursor.is_some() => {
                add("reads the cursor", &|next| next.look(Start::Beginning, mutant));
            }
            Holder::StandingBy if state.spent.claims < self.claims => {
                for &(words, start) in self.starts() {
                    add(words, &|next| next.look(start, mutant));
                }
            }
            Holder::StandingBy | Holder::Failed => {}
            Holder::Replacing { old, new } if new.lease.is_none() => add("stores the start", &|next| {
                next.reset(old, new, mutant);
                Holder::StandingBy
            }),
            Holder::Replacing { old, new } => add("claims it", &|next| next.claim(who, old, new, mutant)),
            Holder::Holding(tenure) => {
                if mutant == Some(Mutant::GoneBeforeRows) {
                    add("reads what is gone", &|_| Holder::Warned(tenure, store.gone.clone()));
                } else if let Some(batch) = state.fetch(tenure) {
                    add("reads a page", &|_| Holder::Fetched(tenure, batch));
                }
                if let Some(page) = Scan::after(tenure.position).plan(Position::new(store.end))
                    && self.mix_ups
                {
                    let batch = Batch { is_own: false, entries: Ids::NONE, to: page.through };
                    add("is handed another stream's batch", &|_| Holder::Working(tenure, batch));
                }
                add("lets go", &|next| {
                    next.release(tenure.term, mutant);
                    Holder::StandingBy
                });
            }
            Holder::Warned(tenure, ref gone) => {
                if let Some(batch) = state.fetch(tenure) {
                    add("reads a page", &|_| checked(tenure, batch, gone));
                }
            }
            Holder::Fetched(tenure, batch) => {
                add("reads what is gone", &|_| checked(tenure, batch, &store.gone))
            }
            Holder::Working(tenure, batch) => {
                add("commits", &|next| {
                    let has_moved = next.commit(who, tenure, batch, mutant);
                    if has_moved {
                        Holder::Holding(Tenure { position: batch.to, ..tenure })
                    } else {
                        next.reread(tenure)
                    }
                });
                // So too if it read the cursor again just before the commit landed.
                if state.spent.lost_replies < self.lost_replies {
                    add("commits, and does not learn of it", &|next| {
                        next.spent.lost_replies += 1;
                        next.commit(who, tenure, batch, mutant);
                        Holder::Holding(tenure)
                    });
                }
            }
            Holder::Doubting(tenure) => {
                add("rereads the cursor", &|next| match (next.reread(tenure), mutant) {
                    (_, Some(Mutant::FailWithoutRereading))
                    | (Holder::Holding(_), Some(Mutant::RereadTermOnly)) => next.fail(tenure.term, mutant),
                    (Holder::Holding(stored), _) if stored.position == tenure.position => {
                        next.fail(tenure.term, mutant)
                    }
                    (holder, _) => holder,
                })
            }
        }
    }

    fn starts(&self) -> &'static [(&'static str, Start)] {
        const ALL: &[(&str, Start)] = &[
            ("wants a cursor at the beginning", Start::Beginning),
            ("wants a cursor at the oldest entry", Start::Oldest),
            ("wants a cursor after 2", Start::After(Position::new(2))),
            ("wants a cursor at the end", Start::End),
        ];
        if self.any_start { ALL } else { &ALL[..1] }
    }
}

fn checked(tenure: Tenure, batch: Batch, gone: &Gone) -> Holder {
    match gone.check(tenure.position, tenure.told) {
        Ok(()) => Holder::Working(tenure, batch),
        Err(_) => Holder::Doubting(tenure),
    }
}

impl State {
    fn look(&mut self, start: Start, mutant: Option<Mutant>) -> Holder {
        let (old, Gone { trimmed, removals }) = (self.store.cursor, &self.store.gone);
        let found = match (old, mutant) {
            (Some(stored), _) => Ok(stored.position),
            (None, Some(Mutant::StartInMidHistory)) if start == Start::Beginning => Ok(*trimmed),
            (None, _) => start.position(*trimmed, removals, Position::new(self.store.end)),
        };
        let Ok(position) = found else {
            self.truth.failed(Some(if let Start::After(position) = start { position.get() } else { 0 }));
            return Holder::Failed;
        };
        if old.is_none() && start != Start::Beginning {
            return Holder::Replacing { old, new: Bookmark::reset(position, self.draw_term()) };
        }
        let lease = Lease { renewed: Millis::new(self.now), length: Millis::new(LEASE) };
        let seen =
            old.map(|old| Bookmark { lease: old.lease.filter(|_| mutant != Some(Mutant::NoLease)), ..old });
        let Ok(new) = Bookmark::claim(seen, position, self.next_term(), lease) else {
            return Holder::StandingBy;
        };
        if self.store.told.check(position, removals).is_err() {
            self.truth.failed(None);
            return Holder::Failed;
        }
        self.draw_term();
        self.spent.claims += 1;
        Holder::Replacing { old, new }
    }

    fn claim(&mut self, who: usize, old: Option<Bookmark>, new: Bookmark, mutant: Option<Mutant>) -> Holder {
        let told = self.store.told;
        if !self.store.replace(old, Some(new), mutant) {
            return Holder::StandingBy;
        }
        self.truth.claimed(who, self.now, new.lease.map_or(0, |lease| lease.renewed.get()) + LEASE);
        Holder::Holding(Tenure { term: new.term, position: new.position, told })
    }

    /// A page has one entry.
    fn fetch(&self, tenure: Tenure) -> Option<Batch> {
        let mut scan = Scan::after(tenure.position);
        let page = scan.plan(Position::new(self.store.end))?;
        let first = self.store.entries.beyond(page.after.get()).first();
        scan.complete(page, first.map(id));
        Some(Batch { is_own: true, entries: first.into_iter().collect(), to: scan.position() })
    }

    fn commit(&mut self, who: usize, tenure: Tenure, batch: Batch, mutant: Option<Mutant>) -> bool {
        let step = Move::forward(tenure.term, tenure.position, batch.to);
        let step = step.filter(|_| batch.is_own || mutant == Some(Mutant::ForeignBatch));
        let has_moved = step.is_some_and(|step| self.store.advance(step, mutant));
        if has_moved || mutant == Some(Mutant::EffectApart) {
            self.truth.took_effect(batch.entries);
        }
        if has_moved {
            self.truth.moved(who, batch.to.get());
        }
        has_moved
    }

    fn reread(&self, tenure: Tenure) -> Holder {
        let own = self.store.cursor.filter(|stored| stored.term == tenure.term);
        own.map_or(Holder::StandingBy, |stored| {
            Holder::Holding(Tenure { position: stored.position, ..tenure })
        })
    }

    fn release(&mut self, term: Term, mutant: Option<Mutant>) {
        if let Some(held) = self.store.cursor.filter(|stored| stored.term == term) {
            self.store.release(held, mutant);
            self.truth.released();
        }
    }

    fn fail(&mut self, term: Term, mutant: Option<Mutant>) -> Holder {
        self.truth.failed(None);
        self.release(term, mutant);
        Holder::Failed
    }
}

impl fmt::Display for Holder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::StandingBy => write!(f, "stands by"),
            Self::Replacing { new, .. } => {
                write!(f, "wants the cursor at {} in term {}", new.position, new.term)
            }
            Self::Holding(tenure) | Self::Warned(tenure, _) => write!(f, "{tenure}"),
            Self::Fetched(tenure, batch) => write!(f, "{tenure}, has fetched {}", batch.entries),
            Self::Working(tenure, batch) => {
                write!(f, "{tenure}, works on {} to reach {}", batch.entries, batch.to)
            }
            Self::Doubting(tenure) => write!(f, "{tenure}, finds entries gone"),
            Self::Failed => write!(f, "has failed for missing entries"),
        }
    }
}

impl fmt::Display for Tenure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "at {} in term {}", self.position, self.term)
    }
}
