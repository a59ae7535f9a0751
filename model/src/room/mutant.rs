//! Known-bad variants of rooms. Each leaves out or bends something that the model's processes do around `spec`.

use std::fmt;

use plimsoll_spec::room::{Delta, Forest, Group, Invariant, Step};

use super::World;

macro_rules! mutants {
    ($($variant:ident, $name:literal, $breaks:ident, $world:literal, $mistake:literal;)*) => {
        /// One rule of rooms, broken on purpose.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum Mutant {
            $(#[doc = $mistake] $variant,)*
        }

        impl Mutant {
            /// Every mutant.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// Its name, such as `no-guard`.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// The invariant under which the checker catches it.
            pub const fn breaks(self) -> Invariant {
                match self { $(Self::$variant => Invariant::$breaks,)* }
            }

            /// What it does wrong, in a sentence.
            pub const fn mistake(self) -> &'static str {
                match self { $(Self::$variant => $mistake,)* }
            }

            /// The world in which it shows.
            pub fn world(self) -> World {
                let name = match self { $(Self::$variant => $world,)* };
                World { mutant: Some(self), ..World::named(name).expect("a mutant names a world") }
            }
        }
    };
}

mutants! {
    ParentsBeforeQueue, "parents-before-queue", NoLocalFork, "room-sends", "A send picks its parents before its turn.";
    NoHeadCheck, "no-head-check", NoLocalFork, "room-sends", "Sends take turns only within one process.";
    StaleState, "stale-state", RollingState, "room-sends", "After a conflict a process reads the head again, but keeps its state.";
    LookUpOnce, "look-up-once", StoredOnce, "room-sends", "A send is not looked up again after a conflict.";
    SurvivorSnapshots, "survivor-snapshots", NoGrowth, "room-small", "A purge turns the children of a removed group into snapshots.";
    SplitStep, "split-step", StatesKept, "room-small", "A step removes groups first, and rewrites their child in another transaction.";
    StalePlan, "stale-plan", StatesKept, "room-two-planners", "A plan goes on after another has changed the forest.";
    NoPruning, "no-pruning", NoUnusedRows, "room-small", "A purge leaves a shared group the rows that every survivor overwrites.";
    RetireUnchecked, "retire-unchecked", UsedGroupsStay, "room-small", "A group that looked unused is retired without a second look.";
    NoFooting, "no-footing", UsedGroupsStay, "room-small", "A writer does not check the groups that it builds on.";
    IgnoreLatecomers, "ignore-latecomers", HopLimit, "room-compress-writer", "Compression overlooks the groups that were added after its plan.";
    BigTransaction, "big-transaction", DeletionEnds, "room-deletion", "One transaction deletes the room, and begins again after a conflict.";
    NoGuard, "no-guard", NoLateWrite, "room-deletion", "Background jobs do not look for the room.";
    UnlockedGuard, "unlocked-guard", NothingLeft, "room-deletion", "A job looks for the room, but the tombstone does not wait for it.";
    TombstoneLast, "tombstone-last", WholeRoom, "room-deletion", "Batches clear a room that readers can still find.";
    LateDeleter, "late-deleter", WholeRoom, "room-deletion", "A batch does not look for its tombstone.";
    ForgetProgress, "forget-progress", NoRedo, "room-deletion", "A deleter that takes over begins with the first table.";
}

impl fmt::Display for Mutant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// The purge of the mutant `survivor-snapshots`: each survivor whose parent goes gets its whole state.
pub fn snapshot_survivors<K: Ord + Clone, V: Clone>(
    forest: &Forest<K, V>,
    survives: impl Fn(Group) -> bool,
) -> Vec<Step<K, V>> {
    let orphaned = forest
        .groups()
        .iter()
        .filter(|&(&group, delta)| survives(group) && !delta.parent.is_none_or(&survives));
    let snapshot = |(&group, _)| Step {
        rewrites: [(group, Delta { parent: None, rows: forest.state(group), clock: 0 })].into(),
        ..Step::default()
    };
    let removals = forest.groups().keys().copied().filter(|&group| !survives(group)).collect();
    orphaned.map(snapshot).chain([Step { removals, ..Step::default() }]).collect()
}
