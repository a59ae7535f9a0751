//! What one node knows of a stream, and the rule that turns that knowledge into persisted upto.
//!
//! Knowledge only grows, so it does not matter how often or in what order it arrives.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{
    Announcement, Direction, Epoch, History, Id, IdSet, Incarnation, Position, Refusal, Roster, Token,
};

/// The most finished ranges that a node remembers. Forgetting the later ones is safe, and bounds memory
/// while a stream is held back.
const MAX_FINISHED_RANGES: usize = 4096;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct View {
    pub history: History,
    pub direction: Direction,
    pub upto: Position,
    /// The latest ID known to be handed out.
    pub seen: Position,
    /// The newest epoch heard of. Whoever holds an ID at or below `seen` had joined by then.
    pub epoch: Epoch,
    /// The epoch of `members`.
    roster_epoch: Epoch,
    pub members: BTreeSet<Incarnation>,
    /// The max tokens beyond `upto`. Every other writer's max token is `upto`.
    ahead: BTreeMap<Incarnation, Position>,
    /// `ahead` again, least first, and how many members it lacks: finding the minimum takes no scan.
    ahead_in_order: BTreeSet<(Position, Incarnation)>,
    members_at_upto: usize,
    /// IDs beyond `upto` known to be finished.
    finished: IdSet,
}

impl View {
    pub fn new(roster: &Roster) -> Self {
        let mut view = Self {
            history: roster.history,
            direction: roster.direction,
            upto: roster.upto,
            seen: roster.seen,
            epoch: roster.epoch,
            roster_epoch: roster.epoch,
            members: roster.members.keys().copied().collect(),
            ahead: BTreeMap::new(),
            ahead_in_order: BTreeSet::new(),
            members_at_upto: roster.members.len(),
            finished: IdSet::default(),
        };
        view.merge_roster(roster);
        view.advance();
        view
    }

    /// Rule 5: `upto` rises through IDs known to be finished, and to the least max token of the roster.
    pub fn advance(&mut self) {
        // The usual case while nothing is out of order.
        if self.members_at_upto != 0 && self.finished.is_empty() && self.ahead.is_empty() {
            return;
        }
        loop {
            self.upto = self.finished.carry(self.upto);
            while let Some(&(max, writer)) = self.ahead_in_order.first()
                && max <= self.upto
            {
                self.ahead_in_order.pop_first();
                self.ahead.remove(&writer);
                self.members_at_upto += usize::from(self.members.contains(&writer));
            }
            // Rule 6: a writer that a stale roster lacks may hold any ID.
            if self.members_at_upto != 0 || self.roster_is_stale() || self.upto >= self.seen {
                break;
            }
            self.upto = self.ahead_in_order.first().map_or(self.seen, |&(max, _)| max);
        }
        self.finished.truncate(MAX_FINISHED_RANGES);
    }

    /// Returns whether it learned of a finished ID.
    pub fn merge_announcement(&mut self, announcement: &Announcement) -> bool {
        self.see(announcement.seen, announcement.epoch);
        self.upto = self.upto.max(announcement.upto);
        self.raise(announcement.incarnation, announcement.max);
        self.finish(&announcement.finished)
    }

    /// Returns whether it learned of a finished ID.
    pub fn merge_roster(&mut self, roster: &Roster) -> bool {
        self.see(roster.seen, roster.epoch);
        self.upto = self.upto.max(roster.upto);
        if roster.epoch > self.roster_epoch {
            self.roster_epoch = roster.epoch;
            self.members = roster.members.keys().copied().collect();
            self.members_at_upto = self.members_at_upto().count();
        }
        for (&incarnation, member) in &roster.members {
            self.raise(incarnation, member.max);
        }
        self.finish(&roster.finished)
    }

    /// An ID never arrives without an epoch at least as new as itself.
    pub fn see(&mut self, seen: Position, epoch: Epoch) {
        self.seen = self.seen.max(seen);
        self.epoch = self.epoch.max(epoch);
    }

    /// Returns whether any of `ids` was news.
    pub fn finish(&mut self, ids: &IdSet) -> bool {
        let mut news = false;
        for span in ids.spans().filter(|span| span.last().position() > self.upto) {
            news |= self.finished.insert(span);
        }
        news
    }

    /// Returns whether it rose.
    pub fn raise(&mut self, writer: Incarnation, max: Position) -> bool {
        if max <= self.max_token_of(writer) {
            return false;
        }
        match self.ahead.insert(writer, max) {
            Some(old) => _ = self.ahead_in_order.remove(&(old, writer)),
            None => self.members_at_upto -= usize::from(self.members.contains(&writer)),
        }
        self.ahead_in_order.insert((max, writer))
    }

    pub fn max_token_of(&self, writer: Incarnation) -> Position {
        self.ahead.get(&writer).map_or(self.upto, |&max| max.max(self.upto))
    }

    pub fn members_at_upto(&self) -> impl Iterator<Item = Incarnation> {
        self.members.iter().copied().filter(|member| !self.ahead.contains_key(member))
    }

    pub fn roster_is_stale(&self) -> bool {
        self.roster_epoch < self.epoch
    }

    /// Whether `writer` joined and has since left or been evicted. Then all its IDs are finished.
    pub fn has_gone(&self, writer: Incarnation) -> bool {
        writer.joined() <= self.roster_epoch && !self.members.contains(&writer)
    }

    pub fn token(&self) -> Token {
        Token::new(self.history, self.upto, self.ahead.iter().map(|(&writer, &max)| (writer, max)))
    }

    pub fn announcement(&self, incarnation: Incarnation) -> Announcement {
        Announcement {
            history: self.history,
            incarnation,
            epoch: self.epoch,
            seen: self.seen,
            max: self.max_token_of(incarnation),
            upto: self.upto,
            finished: self.finished.spans().take(Announcement::MAX_RANGES).collect(),
            seal: None,
        }
    }

    /// Refuses knowledge that belongs to another stream or contradicts itself.
    pub fn check(
        &self,
        history: History,
        seen: Position,
        positions: impl IntoIterator<Item = Position>,
        finished: &IdSet,
    ) -> Result<(), Refusal> {
        if history != self.history {
            return Err(Refusal::OtherHistory { expected: self.history, found: history });
        }
        for position in positions.into_iter().chain(finished.last().map(Id::position)).chain([seen]) {
            if !self.direction.admits(position) {
                return Err(Refusal::Malformed("it counts in the wrong direction"));
            }
            if position > seen {
                return Err(Refusal::Malformed("it vouches for IDs that were not handed out"));
            }
        }
        Ok(())
    }
}
