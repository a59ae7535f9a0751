//! How a Synapse process derives *its* persisted-upto from what writers announce. This is not plimsoll's rule.
//!
//! It takes the least position over the writers, and then goes on through each next number that anyone has announced.
//! That second step is what can lose a row: a writer may announce a number that another still has open.

use std::collections::BTreeMap;

/// Numbers far apart are forgotten beyond this many runs, so that memory has a bound.
const MOST_RUNS: usize = 4096;

/// What a process that writes nothing itself believes of one stream.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Belief {
    writers: BTreeMap<String, Writer>,
    announced: Runs,
    upto: Option<i64>,
    /// The rows up to here were read from the database.
    started_at: Option<i64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Writer {
    position: Option<i64>,
    /// The numbers for which the process has had, or fetched, this writer's rows. `None` until it is heard.
    delivered: Option<Runs>,
}

impl Belief {
    /// Persisted upto, once anything is known.
    pub fn upto(&self) -> Option<i64> {
        self.upto
    }

    /// The highest position of any writer.
    pub fn highest(&self) -> Option<i64> {
        self.writers.values().filter_map(|writer| writer.position).max()
    }

    /// Each writer, and its position if that is known.
    pub fn writers(&self) -> impl ExactSizeIterator<Item = (&str, Option<i64>)> {
        self.writers.iter().map(|(name, writer)| (name.as_str(), writer.position))
    }

    /// The writers that must speak before upto can move, the furthest behind first. None unless it lags.
    pub fn blockers(&self) -> Vec<(&str, Option<i64>)> {
        let holds_back = |&(_, position): &(&str, _)| position <= self.upto && self.upto < self.highest();
        let mut blockers: Vec<_> = self.writers().filter(holds_back).collect();
        blockers.sort_by_key(|&(_, position)| position);
        blockers
    }

    /// Counts a writer that the configuration names, with the position that the database has `stored` for it.
    pub fn expect(&mut self, writer: &str, stored: Option<i64>) {
        let known = self.writers.entry(writer.to_owned()).or_default();
        known.position = known.position.max(stored);
    }

    /// Starts as a process does that finds rows without a gap from the least stored position `through` here.
    pub fn start_at(&mut self, through: i64) {
        self.announced.insert(i64::MIN, through);
        (self.upto, self.started_at) = (self.upto.max(Some(through)), Some(through));
    }

    /// Takes in `POSITION stream writer previous new`.
    pub fn hear_position(&mut self, writer: &str, previous: i64, new: i64) {
        let upto = self.meet(writer, new);
        let known = self.writers.entry(writer.to_owned()).or_default();
        let current = known.position.max(upto).unwrap_or(new);
        // A process that is behind `previous` fetches the rows in between.
        if let Some(delivered) = known.delivered.as_mut().filter(|_| current < previous && current < new) {
            delivered.insert(current + 1, new);
        }
        self.advance(writer, new);
    }

    /// Takes in `RDATA stream writer id`. True if the row is lost: upto had passed it, and it is no repeat.
    pub fn hear_row(&mut self, writer: &str, id: i64) -> bool {
        let upto = self.meet(writer, id.saturating_sub(1));
        let delivered = self.writers.get_mut(writer).and_then(|known| known.delivered.as_mut());
        let is_new = delivered.is_some_and(|delivered| {
            let is_new = id > delivered.forgotten && delivered.end_of(id).is_none();
            delivered.insert(id, id);
            is_new
        });
        self.advance(writer, id);
        is_new && upto >= Some(id)
    }

    /// A real process knows its writers from the start, and a listener only as they speak. So a writer that is first
    /// heard below upto takes it back to what it would have been. Returns upto.
    fn meet(&mut self, writer: &str, at: i64) -> Option<i64> {
        if self.writers.get(writer).is_none_or(|known| known.delivered.is_none()) {
            let known = self.writers.entry(writer.to_owned()).or_default();
            known.delivered =
                Some(Runs { forgotten: at.max(self.started_at.unwrap_or(at)), ..Runs::default() });
            known.position = known.position.max(Some(at));
            self.upto = Some(self.announced.past(self.upto.unwrap_or(at).min(at)));
        }
        self.upto
    }

    fn advance(&mut self, writer: &str, to: i64) {
        if let Some(known) = self.writers.get_mut(writer) {
            known.position = known.position.max(Some(to));
        }
        self.announced.insert(to, to);
        let least = self.writers.values().map(|writer| writer.position).min().flatten();
        self.upto = self.upto.max(least).map(|upto| self.announced.past(upto));
    }
}

/// A set of numbers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Runs {
    /// The first and last of each run. No two touch.
    runs: BTreeMap<i64, i64>,
    /// Nothing is known of the numbers up to here.
    forgotten: i64,
}

impl Runs {
    fn insert(&mut self, mut first: i64, mut last: i64) {
        while let Some((&start, &end)) = self.runs.range(..=last.saturating_add(1)).next_back()
            && end.saturating_add(1) >= first
        {
            self.runs.remove(&start);
            (first, last) = (first.min(start), last.max(end));
        }
        self.runs.insert(first, last);
        if self.runs.len() > MOST_RUNS {
            self.forgotten = self.forgotten.max(self.runs.pop_first().map_or(0, |(_, end)| end));
        }
    }

    fn end_of(&self, number: i64) -> Option<i64> {
        self.runs.range(..=number).next_back().map(|(_, &end)| end).filter(|&end| end >= number)
    }

    /// The last of the numbers that follow `position` without a gap.
    fn past(&self, position: i64) -> i64 {
        self.end_of(position.saturating_add(1)).unwrap_or(position)
    }
}
