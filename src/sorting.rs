//! Sorting whose code exists once.
//!
//! The standard library compiles 5 KB of sorting for every place that calls it with a closure. Use that one where a
//! list is long and its time matters, and this one everywhere else.

use std::cmp::Ordering;

pub trait CompactSort<T> {
    fn compact_sort_by(&mut self, compare: impl FnMut(&T, &T) -> Ordering);

    /// Each item's key is worked out once.
    fn compact_sort_by_key<K: Ord>(&mut self, key: impl FnMut(&T) -> K);
}

impl<T> CompactSort<T> for [T] {
    fn compact_sort_by(&mut self, mut compare: impl FnMut(&T, &T) -> Ordering) {
        let order = sorted_indices(self.len(), &mut |a, b| compare(&self[a], &self[b]));
        rearrange(order, &mut |a, b| self.swap(a, b));
    }

    fn compact_sort_by_key<K: Ord>(&mut self, key: impl FnMut(&T) -> K) {
        let keys: Vec<K> = self.iter().map(key).collect();
        let order = sorted_indices(keys.len(), &mut |a, b| keys[a].cmp(&keys[b]));
        rearrange(order, &mut |a, b| self.swap(a, b));
    }
}

/// `collect` for a `BTreeMap` or a `BTreeSet`, whose own `collect` sorts the items first and so compiles a sort too.
pub trait CompactCollect: Iterator + Sized {
    fn compact_collect<C: Default + Extend<Self::Item>>(self) -> C {
        let mut collection = C::default();
        collection.extend(self);
        collection
    }
}

impl<I: Iterator> CompactCollect for I {}

fn sorted_indices(length: usize, compare: &mut dyn FnMut(usize, usize) -> Ordering) -> Vec<usize> {
    let mut indices: Vec<usize> = (0..length).collect();
    indices.sort_by(|a, b| compare(*a, *b));
    indices
}

/// Brings the item at `order[n]` to position `n`, by following each cycle of the permutation.
fn rearrange(mut order: Vec<usize>, swap: &mut dyn FnMut(usize, usize)) {
    for start in 0..order.len() {
        let mut position = start;
        loop {
            let source = std::mem::replace(&mut order[position], position);
            if source == start {
                break;
            }
            swap(position, source);
            position = source;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_order_is_that_of_the_standard_stable_sort() {
        let mut random = fastrand::Rng::with_seed(1);
        for length in 0..200 {
            let items: Vec<(u8, usize)> = (0..length).map(|index| (random.u8(..20), index)).collect();
            let [mut expected, mut by_key, mut by_comparison] = [items.clone(), items.clone(), items];
            expected.sort_by_key(|item| item.0);
            by_key.compact_sort_by_key(|item| item.0);
            by_comparison.compact_sort_by(|a, b| a.0.cmp(&b.0));
            assert_eq!(by_key, expected);
            assert_eq!(by_comparison, expected);
        }
    }
}
