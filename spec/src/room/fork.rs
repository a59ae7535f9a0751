//! Where the states of a fork agree, and where they do not.

use std::collections::BTreeSet;

use im::ordmap::DiffItem;

use super::State;

/// Some states, split up. That takes time only for what differs.
#[derive(Clone, Debug)]
pub struct Conflict<K: Ord, V> {
    /// What they all have.
    pub shared: State<K, V>,
    /// The other values of each, in order.
    pub sides: Vec<Vec<V>>,
    keys: BTreeSet<K>,
}

impl<K: Ord + Clone, V: Ord + Clone> Conflict<K, V> {
    /// Splits `states`.
    pub fn among(states: &[State<K, V>]) -> Self {
        let mut shared = states.first().cloned().unwrap_or_default();
        let key = |change| match change {
            DiffItem::Add(key, _) | DiffItem::Remove(key, _) | DiffItem::Update { new: (key, _), .. } => {
                K::clone(key)
            }
        };
        let keys: BTreeSet<K> =
            states.iter().skip(1).flat_map(|other| states[0].diff(other).map(key)).collect();
        keys.iter().for_each(|key| _ = shared.remove(key));
        let own = |state: &State<K, V>| {
            Vec::from_iter(keys.iter().filter_map(|key| state.get(key).cloned()).collect::<BTreeSet<_>>())
        };
        Self { shared, sides: states.iter().map(own).collect(), keys }
    }

    /// The shared state, and those of `winners` whose keys it lacks.
    pub fn settled_by(&self, winners: impl IntoIterator<Item = (K, V)>) -> State<K, V> {
        let mut state = self.shared.clone();
        state.extend(winners.into_iter().filter(|(key, _)| !self.shared.contains_key(key)));
        state
    }
}

/// The plainest resolution: each key gets the greatest of its values, which should be the event stored last.
pub fn latest_wins<K: Ord + Clone, V: Ord + Clone>(
    states: impl IntoIterator<Item = State<K, V>>,
) -> State<K, V> {
    let states: Vec<_> = states.into_iter().collect();
    let conflict = Conflict::among(&states);
    let latest =
        |key: &K| Some((key.clone(), states.iter().filter_map(|state| state.get(key)).max()?.clone()));
    conflict.settled_by(conflict.keys.iter().filter_map(latest))
}
