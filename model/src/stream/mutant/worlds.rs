//! The small world in which each mutant shows. The real protocol is checked in the same worlds.

use super::Mutant;
use crate::stream::{Fault, World};

impl Mutant {
    /// A world with this mutant, just large enough to catch it.
    pub fn world(self) -> World {
        let base = World { ids: 2, mutant: Some(self), ..World::new(self.name()) };
        let with = |fault| World { faults: vec![fault], ..base.clone() };
        let polled = World { readers: 1, polling: true, bus: false, ..base.clone() };
        let paged = World { writers: 1, readers: 1, page: Some(1), ..base.clone() };
        let one_busy_writer = World { writers: 1, readers: 1, at_once: 2, ..base.clone() };
        match self {
            Self::NoFloor
            | Self::SelfAbsent
            | Self::FillFromMax
            | Self::FirstGapUnchecked
            | Self::MinIsMax => base,
            Self::AbortStaysOpen => base,
            Self::NoIdleAdvance => World { gaps: 1, ..base },
            Self::NoEpoch | Self::EpochBeforeValue | Self::UnlistedUntilFirstWrite => {
                World { writers: 1, joiners: 1, ..base }
            }
            Self::NoFence => with(Fault::Pause),
            Self::MixedIncarnations => {
                World { writers: 1, joiners: 1, readers: 1, ids: 1, ..with(Fault::Pause) }
            }
            Self::RestartAtSequence => World { rejoining: true, ..with(Fault::Crash) },
            Self::LostCommitIsFinished => with(Fault::LostCommit),
            Self::AbsenceIsRollback => World { direct: true, ..with(Fault::LateStatement) },
            Self::SkipGapAfterTimeout => with(Fault::Timeout),
            Self::HighestVisibleId
            | Self::UncalledSequence
            | Self::TwoSnapshots
            | Self::AnnouncementsOnly => polled,
            Self::HighestRowAsMax => World { polling: true, bus: false, ..one_busy_writer },
            Self::UnflushedSequence => with(Fault::StoreCrash),
            Self::ReleaseOneId => one_busy_writer,
            Self::LeakOnCancel => with(Fault::Cancel),
            Self::SequenceBeforeFence => {
                World { writers: 1, readers: 1, sampling: true, ..with(Fault::Crash) }
            }
            Self::NoEviction => with(Fault::Crash),
            Self::ShortPage | Self::SnapshotBeforePosition => paged,
            Self::CursorBeforeRows => World { faults: vec![Fault::ReaderRestart], ..paged },
            Self::LastMessageWins => World { delayed: 1, ..one_busy_writer },
            Self::ReceiptIsMinToken | Self::WaitForUptoOnly => World { receipts: true, ..one_busy_writer },
            Self::LockAfterId => World { keyed: true, ..base },
        }
    }
}
