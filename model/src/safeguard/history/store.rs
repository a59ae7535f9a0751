//! A store that may be put back, and the fork that follows.

use std::fmt;

use plimsoll_spec::stream::{Berth, Branch, Change, Ending, Mark, Millis, Position, Roster};

use super::truth::Commits;
use crate::safeguard::Mutant;
use crate::safeguard::members::id;

/// All that a standby or a dump has.
#[derive(Clone, PartialEq, Hash)]
pub struct Disk {
    pub roster: Roster,
    pub rows: Commits,
    pub sequence: i64,
    /// The highest ID that was ever reserved, even if its write was then rolled back.
    pub reserved: i64,
    pub branch: u64,
    /// The length of the branch's log.
    pub mark: u64,
    roster_mark: u64,
    /// Until the history is forked: how far the log went when the store first moved.
    survived: Option<u64>,
    endings: Vec<(Branch, Ending)>,
}

#[derive(Clone, PartialEq, Hash)]
pub struct Store {
    pub disk: Disk,
    /// Counts moves and forks, so none comes again. A fork's is also its branch.
    berth: u64,
    /// It will not move again.
    pub is_final: bool,
}

impl Store {
    pub fn new(roster: Roster) -> Self {
        let (rows, sequence, endings) = (Commits::default(), roster.seen.get(), Vec::new());
        let disk = Disk {
            roster,
            rows,
            sequence,
            reserved: 0,
            branch: 0,
            mark: 0,
            roster_mark: 0,
            survived: None,
            endings,
        };
        Self { disk, berth: 0, is_final: false }
    }

    pub fn berth(&self) -> Berth {
        Berth::new(self.berth)
    }

    pub fn branch(&self) -> Branch {
        Branch::new(self.disk.branch)
    }

    pub fn needs_a_fork(&self) -> bool {
        self.disk.survived.is_some()
    }

    /// The mark of an answer. What a moved store's log has gained is no part of the branch.
    pub fn mark(&self, mutant: Option<Mutant>) -> Mark {
        let survived = self.disk.survived.filter(|_| mutant != Some(Mutant::MarkBeyondEnding));
        Mark::new(survived.unwrap_or(self.disk.mark))
    }

    /// Marks of a branch that never ends are never compared, so counting them would only add states.
    pub fn log(&mut self) {
        self.disk.mark += u64::from(!self.is_final || self.needs_a_fork());
    }

    pub fn take(&mut self) -> i64 {
        self.disk.sequence += 1;
        self.log();
        self.disk.sequence
    }

    pub fn change(&mut self, change: &Change, now: Millis) {
        let (before, disk) = (self.disk.roster.clone(), &mut self.disk);
        disk.roster.apply(change, Position::new(disk.sequence), now).expect("nobody joins");
        if disk.roster != before {
            self.log();
            self.disk.roster_mark = self.disk.mark;
        }
    }

    /// Goes on in another place with `disk`. A dump has no log, and so shows only the mark that its roster stores.
    pub fn move_to(&mut self, disk: Disk, is_dump: bool, mutant: Option<Mutant>) {
        self.disk = disk;
        if mutant != Some(Mutant::NoFork) {
            let Disk { mark, roster_mark, survived, .. } = self.disk;
            self.disk.survived = Some(if is_dump { roster_mark } else { survived.unwrap_or(mark) });
            self.berth += 1;
        }
        // The new server writes a record of its own.
        self.disk.mark += 1;
    }

    pub fn fork(&mut self, skip: i64, mutant: Option<Mutant>) {
        let Some(ending) = self.ending(self.branch(), mutant) else { return };
        self.berth += 1;
        self.disk.sequence = self.disk.sequence.max(ending.last.get()) + skip;
        self.disk.endings.push((self.branch(), ending));
        let disk = &mut self.disk;
        (disk.branch, disk.mark, disk.roster_mark, disk.survived) = (self.berth, 0, 0, None);
    }

    /// How `branch` ended, or would if the history were forked now.
    pub fn ending(&self, branch: Branch, mutant: Option<Mutant>) -> Option<Ending> {
        let disk = &self.disk;
        if branch != self.branch() {
            return disk.endings.iter().find(|(ended, _)| *ended == branch).map(|(_, ending)| ending.clone());
        }
        let mark = match (disk.survived?, mutant) {
            (_, Some(Mutant::MarkAtFork)) => disk.mark,
            (_, Some(Mutant::PositionsOnly)) => 0,
            (survived, _) => survived,
        };
        let mut ending = Ending::of(&disk.roster, Mark::new(mark));
        ending.kept = disk.rows.ids().beyond(ending.upto.get()).iter().map(|row| id(row).into()).collect();
        let reserved = if mutant == Some(Mutant::ForgetReservations) { 0 } else { disk.reserved };
        ending.last = ending.last.max(Position::new(disk.rows.ids().last().unwrap_or(0).max(reserved)));
        Some(ending)
    }
}

impl fmt::Display for Disk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { roster, rows, sequence, branch, mark, .. } = self;
        write!(f, "branch {branch}, mark {mark}, sequence {sequence}, rows {}, ", rows.ids())?;
        write!(f, "epoch {}, upto {}", roster.epoch, roster.upto)?;
        self.survived.map_or(Ok(()), |mark| write!(f, ", moved at mark {mark} and not forked"))
    }
}
