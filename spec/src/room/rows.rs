//! The rows of one state group.

use std::ops::Deref;
use std::sync::Arc;

/// Keys and their values, in the order of the keys. A blown-up room has millions, so they lie in one slice.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Rows<K, V>(Arc<[(K, V)]>);

impl<K: Ord + Clone, V: Clone> Rows<K, V> {
    /// The value of `key`.
    pub fn get(&self, key: &K) -> Option<&V> {
        self.binary_search_by(|(found, _)| found.cmp(key)).ok().map(|place| &self[place].1)
    }

    /// One delta that does the work of `layers`, which are given from the oldest to the newest.
    pub(super) fn overlay<'a>(layers: impl IntoIterator<Item = &'a Self>) -> Self
    where
        Self: 'a,
    {
        layers.into_iter().flat_map(|layer| layer.iter().cloned()).collect()
    }
}

/// Of two rows with one key, the later counts.
impl<K: Ord, V> FromIterator<(K, V)> for Rows<K, V> {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(rows: I) -> Self {
        let mut rows: Vec<_> = rows.into_iter().collect();
        // This sort merges runs that are in order already.
        rows.sort_by(|(one, _), (other, _)| one.cmp(other));
        rows.dedup_by(|later, kept| {
            let is_same_key = later.0 == kept.0;
            if is_same_key {
                std::mem::swap(later, kept);
            }
            is_same_key
        });
        Self(rows.into())
    }
}

impl<K, V> Default for Rows<K, V> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<K, V> Deref for Rows<K, V> {
    type Target = [(K, V)];

    fn deref(&self) -> &[(K, V)] {
        &self.0
    }
}
