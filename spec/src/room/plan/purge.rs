//! Removing what no survivor needs, without ever copying a row.
//!
//! An unused group with nothing needed below it goes. One with a single needed child moves its rows down to that
//! child. One that several children share stays, since each would need a copy of its rows.

use std::collections::BTreeSet;

use super::Unused;
use super::shape::Shape;
use crate::room::{Delta, Group, Rows, Step};

pub fn steps<K: Ord + Clone, V: Clone>(
    shape: &Shape<K, V>,
    survives: impl Fn(Group) -> bool,
    unused: Unused,
) -> Vec<Step<K, V>> {
    let survives: Vec<_> = shape.groups.iter().map(|&group| survives(group)).collect();
    let removal = |place: usize| Step { removals: [shape.groups[place]].into(), ..Step::default() };

    let (mut steps, mut needed_children) = (Vec::new(), vec![0_usize; survives.len()]);
    for place in (0..survives.len()).rev() {
        if !survives[place] && needed_children[place] == 0 {
            steps.push(removal(place));
        } else if let Some(parent) = shape.parents[place] {
            needed_children[parent] += 1;
        }
    }
    let is_needed = |place: usize| survives[place] || needed_children[place] > 0;
    let hands_down = |place: &usize| !survives[*place] && needed_children[*place] == 1;
    let rows = match unused {
        Unused::Prune => rows_in_sight(shape, &survives, is_needed),
        Unused::Keep => return steps,
        Unused::Preserve => shape.deltas.iter().map(|delta| delta.rows.clone()).collect(),
    };

    // For each group that stays, or whose children must pass it by, the place that they hang from.
    let (mut hooks, mut emptied) = (vec![None; survives.len()], Vec::new());
    for place in (0..survives.len()).filter(|place| is_needed(*place) && !hands_down(place)) {
        let mut run: Vec<_> =
            std::iter::successors(Some(place), |&below| shape.parents[below].filter(hands_down)).collect();
        run.reverse();
        let parent = shape.parents[run[0]].and_then(|above| hooks[above]);
        let merged = match run[..] {
            [_] => rows[place].clone(),
            _ => Rows::overlay(run.iter().map(|&place| &rows[place])),
        };
        if !survives[place] && merged.is_empty() {
            hooks[place] = parent;
            emptied.extend(run);
            continue;
        }
        hooks[place] = Some(place);
        if parent != shape.parents[place] || merged.len() != shape.deltas[place].rows.len() {
            let delta =
                Delta { parent: shape.group_at(parent), rows: merged, clock: shape.deltas[place].clock };
            let removals =
                run.iter().filter(|&&above| above != place).map(|&above| shape.groups[above]).collect();
            steps.push(Step { rewrites: [(shape.groups[place], delta)].into(), removals });
        }
    }
    steps.extend(emptied.into_iter().rev().map(removal));
    steps
}

/// Each group's rows, without those that are overwritten on every way down to a survivor.
fn rows_in_sight<K: Ord + Clone, V: Clone>(
    shape: &Shape<K, V>,
    survives: &[bool],
    is_needed: impl Fn(usize) -> bool,
) -> Vec<Rows<K, V>> {
    let mut rows: Vec<_> = shape.deltas.iter().map(|delta| delta.rows.clone()).collect();
    let mut hidden: Vec<Option<BTreeSet<&K>>> = vec![None; rows.len()];
    for place in (0..rows.len()).rev().filter(|&place| is_needed(place)) {
        let (all, mut keys) = (&shape.deltas[place].rows, hidden[place].take().unwrap_or_default());
        if !keys.is_empty() {
            rows[place] = all.iter().filter(|(key, _)| !keys.contains(key)).cloned().collect();
        }
        if let Some(parent) = shape.parents[place].filter(|&parent| !survives[parent]) {
            keys.extend(all.iter().map(|(key, _)| key));
            hidden[parent] = Some(match hidden[parent].take() {
                Some(others) => others.intersection(&keys).copied().collect(),
                None => keys,
            });
        }
    }
    rows
}
