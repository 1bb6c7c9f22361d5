//! One queue's cache of the launches that it has seen, so that a known one costs a comparison.

use crate::objects::kernels::LaunchInfo;
use hsa_abi::Packet;

/// A few times the distinct launches in a large model's step.
pub const ENTRIES: usize = 4096;
/// How many places a launch may be in.
const PROBES: usize = 4;

/// A packet's words up to its kernel object. With the header among them, a match also proves
/// the packet's type.
type Key = [u64; 5];

#[derive(Clone, Copy, Default)]
struct Entry {
    /// No dispatch has a key of all zeroes.
    key: Key,
    info: LaunchInfo,
    /// It is to be recorded like any other, and is not an extended dispatch, which may have a
    /// dependency.
    is_plain: bool,
}

pub struct LaunchCache(Box<[Entry; ENTRIES]>);

impl Default for LaunchCache {
    fn default() -> Self {
        let entries = vec![Entry::default(); ENTRIES].try_into();
        Self(entries.unwrap_or_else(|_| unreachable!("the length is ENTRIES")))
    }
}

impl LaunchCache {
    /// The launch id of a plain dispatch without a signal. It looks only at the likeliest place.
    #[inline(always)]
    pub fn peek_plain(&self, packet: &Packet) -> Option<u32> {
        let Packet([a, b, c, d, e, _, _, signal]) = *packet;
        let Entry {
            key,
            info,
            is_plain,
        } = &self.0[home(&[a, b, c, d, e])];
        // Word by word, since they are in registers already.
        let matches = key[0] == a && key[1] == b && key[2] == c && key[3] == d && key[4] == e;
        (signal == 0 && matches && *is_plain).then_some(info.launch)
    }

    #[inline]
    pub fn get(&self, packet: &Packet) -> Option<LaunchInfo> {
        let mut entries = places(key(packet)).map(|place| &self.0[place]);
        entries
            .find(|entry| entry.key == *key(packet))
            .map(|entry| entry.info)
    }

    /// The place for a launch that is not in the cache.
    pub fn place_for(&self, packet: &Packet) -> usize {
        let unused = places(key(packet)).find(|&place| self.0[place].key == Key::default());
        unused.unwrap_or(home(key(packet)))
    }

    pub fn insert(&mut self, place: usize, packet: &Packet, info: LaunchInfo) {
        let (key, is_plain) = (
            *key(packet),
            packet.is_dispatch() && info.selected && !info.always_timed,
        );
        self.0[place] = Entry {
            key,
            info,
            is_plain,
        };
    }

    pub fn clear(&mut self) {
        self.0.fill(Entry::default());
    }
}

#[inline(always)]
fn key(packet: &Packet) -> &Key {
    let Packet([key @ .., _, _, _]) = packet;
    key
}

#[inline]
fn places(key: &Key) -> impl Iterator<Item = usize> + use<> {
    (home(key)..home(key) + PROBES).map(|place| place % ENTRIES)
}

/// From the kernel object and the grid, which are what mostly differs.
#[inline(always)]
fn home(key: &Key) -> usize {
    let mixed = key[4]
        .wrapping_add(key[1])
        .wrapping_add(key[2].rotate_left(16));
    (mixed.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (64 - ENTRIES.ilog2())) as usize
}
