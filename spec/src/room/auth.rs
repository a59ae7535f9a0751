//! Which events authorise which, as an index of plain numbers.
//!
//! Resolving a fork needs the events that only some of its sides rest on. Walking stored events for that takes a
//! read for each one in the room. This index is a few bytes for each, is read in one scan, and is walked in memory.

use std::collections::BTreeSet;

use super::Number;

/// For each state event of a room, the events that it cites as its authority.
#[derive(Clone, Debug, Default)]
pub struct AuthGraph {
    numbers: Vec<Number>,
    /// Where each event's part of `cited` ends.
    ends: Vec<usize>,
    /// Places in `numbers`.
    cited: Vec<usize>,
}

impl AuthGraph {
    /// The last event that was added.
    pub fn last(&self) -> Number {
        self.numbers.last().copied().unwrap_or_default()
    }

    /// Adds the next event. One that is not beyond the last is known already.
    pub fn push(&mut self, event: Number, cites: impl IntoIterator<Item = Number>) {
        if event > self.last() {
            self.cited.extend(cites.into_iter().filter_map(|cited| self.numbers.binary_search(&cited).ok()));
            self.numbers.push(event);
            self.ends.push(self.cited.len());
        }
    }

    /// The events that some of a fork's sides rest on, but not all. A side rests on its own events, on the `shared`
    /// ones, and on whatever those cite.
    pub fn difference(
        &self,
        shared: impl IntoIterator<Item = Number>,
        sides: &[Vec<Number>],
    ) -> BTreeSet<Number> {
        let mut is_shared = vec![false; self.numbers.len()];
        self.walk(shared, |place| !std::mem::replace(&mut is_shared[place], true));
        let reach = |side: &Vec<Number>| {
            let mut reached = BTreeSet::new();
            self.walk(side.iter().copied(), |place| !is_shared[place] && reached.insert(self.numbers[place]));
            reached
        };
        let reached: Vec<_> = sides.iter().map(reach).collect();
        reached
            .iter()
            .flatten()
            .filter(|event| !reached.iter().all(|side| side.contains(event)))
            .copied()
            .collect()
    }

    /// The events on a path of citations from one of `ends` to another, and the ends themselves.
    pub fn between(&self, ends: &BTreeSet<Number>) -> BTreeSet<Number> {
        let (mut below, lowest) = (BTreeSet::new(), ends.first().copied().unwrap_or_default());
        self.walk(ends.iter().copied(), |place| self.numbers[place] >= lowest && below.insert(place));
        let mut found = ends.clone();
        for place in below {
            if self.cites(place).iter().any(|&cited| found.contains(&self.numbers[cited])) {
                found.insert(self.numbers[place]);
            }
        }
        found
    }

    /// Visits `from` and all that it cites, but goes on only from where `enter` says so.
    fn walk(&self, from: impl IntoIterator<Item = Number>, mut enter: impl FnMut(usize) -> bool) {
        let mut pending: Vec<_> =
            from.into_iter().filter_map(|event| self.numbers.binary_search(&event).ok()).collect();
        while let Some(place) = pending.pop() {
            if enter(place) {
                pending.extend(self.cites(place));
            }
        }
    }

    fn cites(&self, place: usize) -> &[usize] {
        &self.cited[place.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[place]]
    }
}
