//! A map from the runtime's handles to our state, which hooks read without a lock.

use crate::sys::Published;

/// Entries are never removed. The runtime reuses addresses, so their number follows the most
/// handles that were alive at once.
pub struct HandleMap<V: Sync + 'static, const BUCKETS: usize>(Box<[Published<Node<V>>; BUCKETS]>);

struct Node<V: Sync + 'static> {
    handle: u64,
    value: V,
    next: Published<Node<V>>,
}

impl<V: Sync, const BUCKETS: usize> Default for HandleMap<V, BUCKETS> {
    fn default() -> Self {
        let buckets: Box<[_]> = (0..BUCKETS).map(|_| Published::none()).collect();
        Self(
            buckets
                .try_into()
                .unwrap_or_else(|_| unreachable!("the length is BUCKETS")),
        )
    }
}

impl<V: Sync, const BUCKETS: usize> HandleMap<V, BUCKETS> {
    #[inline]
    pub fn get(&self, handle: u64) -> Option<&'static V> {
        let mut node = self.bucket(handle).get()?;
        while node.handle != handle {
            node = node.next.get()?;
        }
        Some(&node.value)
    }

    #[inline]
    pub fn get_or_insert(&self, handle: u64, new: impl FnOnce() -> V) -> &'static V {
        self.get(handle)
            .unwrap_or_else(|| self.insert(handle, new()))
    }

    #[cold]
    fn insert(&self, handle: u64, value: V) -> &'static V {
        let new = Box::leak(Box::new(Node {
            handle,
            value,
            next: Published::none(),
        }));
        let mut node = self.bucket(handle).get_or_set(new);
        while node.handle != handle {
            node = node.next.get_or_set(new);
        }
        &node.value
    }

    #[inline]
    fn bucket(&self, handle: u64) -> &Published<Node<V>> {
        &self.0[(handle.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (64 - BUCKETS.ilog2())) as usize]
    }
}
