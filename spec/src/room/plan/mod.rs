//! The planner: purge, orphan removal and compression, as steps that can stop anywhere.
//!
//! After each step every surviving state is what it was, and no chain has passed the hop limit. Planning takes time
//! and memory in proportion to the forest's rows.

mod layout;
mod lineage;
mod purge;
mod shape;
mod transition;

use std::collections::{BTreeMap, VecDeque};

use self::shape::Shape;
use super::{Forest, Group, HopLimit, Step};

/// Steps to make in order, each in a transaction. A plan holds only while no other plan has made a step.
///
/// ```
/// use plimsoll_spec::room::{Commit, Forest, Group, Head, HopLimit, Plan, Rolling, Unused};
///
/// // Ten events set the topic, and each has a group.
/// let (mut commit, mut state) = (Commit::on(Head::default(), HopLimit::default()), Rolling::default());
/// for event in 1..=10 {
///     state = commit.add(event, Some("topic"), &commit.head.numbers(), &state);
/// }
/// let mut forest = Forest::default();
/// for (group, delta) in commit.groups {
///     forest.insert(group, delta)?;
/// }
///
/// let last = forest.state(Group(10));
/// for step in Plan::purge(&forest, |group| group == Group(10), Unused::Prune).steps() {
///     forest.apply(step);
/// }
/// assert_eq!((forest.rows(), forest.state(Group(10))), (1, last));
/// # Ok::<(), plimsoll_spec::room::BrokenForest>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Plan<K, V> {
    steps: VecDeque<Step<K, V>>,
    /// A purge makes no chain longer, and so has none.
    watch: Option<Watch>,
}

/// What a purge does with an unused group that survivors rest on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unused {
    /// Takes the rows from it that none of them sees. Nobody may ever use the group again.
    Prune,
    /// Leaves its state alone, for a store whose writers may come back to any group that exists.
    Preserve,
    /// Leaves it as it is, and one with a single child too. The plan then only removes groups, and needs no rows.
    Keep,
}

/// Follows the chains of groups that writers add while a plan runs.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Watch {
    limit: HopLimit,
    parents: BTreeMap<Group, Option<Group>>,
    latecomers: Vec<Group>,
}

impl<K: Ord + Clone, V: Clone + PartialEq> Plan<K, V> {
    /// Leaves only what the groups that `survive` need. With no survivor, that is nothing. No step adds a row.
    pub fn purge(forest: &Forest<K, V>, survives: impl Fn(Group) -> bool, unused: Unused) -> Self {
        Self { steps: purge::steps(&Shape::of(forest), survives, unused).into(), watch: None }
    }

    /// Stores every group's state in fewer rows, and shortens chains that are over the limit. It has no steps if it
    /// can do neither. On the way a step may add rows, but no more than it stores for good.
    pub fn compress(forest: &Forest<K, V>, limit: HopLimit) -> Self {
        let (shape, longest) = (Shape::of(forest), forest.longest_chain());
        let target = layout::within(lineage::of(forest, &shape), limit);
        let is_better = longest > limit.get()
            || target.iter().map(|place| place.changes.len()).sum::<usize>() < forest.rows();
        let steps =
            if is_better { transition::steps(&shape, &target, longest.max(limit.get())) } else { Vec::new() };
        let parents = forest.groups().iter().map(|(&group, delta)| (group, delta.parent)).collect();
        Self { steps: steps.into(), watch: Some(Watch { limit, parents, latecomers: Vec::new() }) }
    }

    /// Joins neighbouring steps while together they touch at most `rows` rows of the `forest` that they were planned
    /// for. A group counts as ten.
    #[must_use]
    pub fn in_batches(self, forest: &Forest<K, V>, rows: usize) -> Self {
        let (mut batches, mut room) = (VecDeque::<Step<K, V>>::new(), 0);
        for step in self.steps {
            let old = |group| 10 + forest.groups().get(&group).map_or(0, |delta| delta.rows.len());
            let size =
                step.groups().map(old).chain(step.rewrites.values().map(|delta| delta.rows.len())).sum();
            match batches.back_mut().filter(|_| size <= room) {
                Some(batch) => {
                    step.removals.iter().for_each(|group| _ = batch.rewrites.remove(group));
                    batch.rewrites.extend(step.rewrites);
                    batch.removals.extend(step.removals);
                    room -= size;
                }
                None => {
                    batches.push_back(step);
                    room = rows.saturating_sub(size);
                }
            }
        }
        Self { steps: batches, ..self }
    }

    /// The steps that are left.
    pub fn steps(&self) -> &VecDeque<Step<K, V>> {
        &self.steps
    }

    /// Takes in that the first step has been made.
    pub fn advance(&mut self) {
        if let (Some(step), Some(watch)) = (self.steps.pop_front(), &mut self.watch) {
            watch.parents.extend(step.rewrites.iter().map(|(&group, delta)| (group, delta.parent)));
        }
    }

    /// If the plan can make chains longer, the last group that it knows. [Admit](Self::admit) those beyond it before
    /// each step, and make the step only while there are no more.
    pub fn last_known(&self) -> Option<Group> {
        Some(self.watch.as_ref()?.parents.last_key_value().map_or(Group::EMPTY, |(&group, _)| group))
    }

    /// Tells it of a group that a writer has added.
    pub fn admit(&mut self, group: Group, parent: Option<Group>) {
        if let Some(watch) = &mut self.watch {
            watch.parents.insert(group, parent);
            watch.latecomers.push(group);
        }
    }

    /// Whether the first step keeps the admitted groups within the hop limit too. If not, plan again.
    pub fn still_holds(&self) -> bool {
        let (Some(step), Some(watch)) = (self.steps.front(), &self.watch) else { return true };
        let parent_of = |group: &Group| match step.rewrites.get(group) {
            Some(delta) => delta.parent,
            None => *watch.parents.get(group)?,
        };
        let mut hops = BTreeMap::<Group, usize>::new();
        watch.latecomers.iter().all(|group| {
            let known = parent_of(group).and_then(|parent| hops.get(&parent)).map(|above| above + 1);
            let count = known.unwrap_or_else(|| std::iter::successors(parent_of(group), parent_of).count());
            hops.insert(*group, count);
            count <= watch.limit.get()
        })
    }
}
