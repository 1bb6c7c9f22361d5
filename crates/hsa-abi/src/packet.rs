//! AQL packets.

use crate::SignalHandle;

/// A 64-byte AQL packet of any type, as eight little-endian words.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Packet(pub [u64; 8]);

const VENDOR: u8 = 0;
/// The type of a slot that holds no packet yet.
pub const INVALID: u8 = 1;
const DISPATCH: u8 = 2;
const BARRIER_AND: u8 = 3;
const BARRIER_OR: u8 = 5;
const BARRIER_BIT: u64 = 1 << 8;

/// What a packet asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Dispatch,
    /// A dispatch in clusters, which may also wait for one signal.
    ExtendedDispatch,
    BarrierAnd,
    BarrierOr,
    BarrierValue,
    /// Known, but nothing that we time: a PM4 buffer, an agent dispatch or a tool's host marker.
    Opaque,
    Unknown,
}

/// The kernel and the geometry of a dispatch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Launch {
    pub kernel_object: u64,
    pub dimensions: u64,
    /// In work-items.
    pub grid: [u64; 3],
    pub workgroup: [u64; 3],
    pub private_bytes: u64,
    pub group_bytes: u64,
}

impl Packet {
    /// A barrier-AND without fences. If `ordered`, it waits for all earlier packets too.
    pub fn barrier(ordered: bool, dependency: SignalHandle) -> Self {
        let header = u64::from(BARRIER_AND) | if ordered { BARRIER_BIT } else { 0 };
        Self([header, dependency, 0, 0, 0, 0, 0, 0])
    }

    #[inline]
    pub fn kind(&self) -> Kind {
        match (self.0[0] as u8, self.format()) {
            (DISPATCH, _) => Kind::Dispatch,
            (BARRIER_AND, _) => Kind::BarrierAnd,
            (BARRIER_OR, _) => Kind::BarrierOr,
            (VENDOR, 2) => Kind::BarrierValue,
            (VENDOR, 3) => Kind::ExtendedDispatch,
            (VENDOR, 1 | 0xFE) | (4, _) => Kind::Opaque,
            _ => Kind::Unknown,
        }
    }

    /// Whether its kind is [`Kind::Dispatch`], in fewer instructions.
    #[inline]
    pub fn is_dispatch(&self) -> bool {
        self.0[0] as u8 == DISPATCH
    }

    /// The first four bytes, which hand a packet over when they are stored in one piece.
    #[inline]
    pub fn header(&self) -> u32 {
        self.0[0] as u32
    }

    /// The type, plus 256 times the format if it is a vendor's packet.
    pub fn type_and_format(&self) -> u32 {
        match self.0[0] as u8 {
            VENDOR => u32::from(self.format()) << 8,
            other => other.into(),
        }
    }

    #[inline]
    fn format(&self) -> u8 {
        (self.0[0] >> 16) as u8
    }

    /// Whether it has the barrier bit, and so starts only after all earlier packets have ended.
    #[inline]
    pub fn is_ordered(&self) -> bool {
        self.0[0] & BARRIER_BIT != 0
    }

    #[inline]
    pub fn signal(&self) -> SignalHandle {
        self.0[7]
    }

    #[inline]
    pub fn with_signal(mut self, signal: SignalHandle) -> Self {
        self.0[7] = signal;
        self
    }

    /// The signals that it waits for; some may be 0.
    pub fn dependencies(&self) -> &[SignalHandle] {
        match self.kind() {
            Kind::BarrierAnd | Kind::BarrierOr => &self.0[1..6],
            Kind::BarrierValue => &self.0[1..2],
            Kind::ExtendedDispatch => &self.0[6..7],
            _ => &[],
        }
    }

    /// A barrier-value packet's value, mask and condition.
    pub fn comparison(&self) -> [u64; 3] {
        [self.0[2], self.0[3], self.0[4] & 0xFFFF_FFFF]
    }

    /// The address of a dispatch's arguments.
    pub fn arguments(&self) -> u64 {
        self.0[5]
    }

    /// The words of a dispatch that decide its [`Launch`], for comparing without decoding.
    pub fn launch_key(&self) -> [u64; 5] {
        // Of the header only the type counts: fences and the barrier bit vary between launches.
        [
            self.0[0] & !0xFF00,
            self.0[1],
            self.0[2],
            self.0[3],
            self.0[4],
        ]
    }

    /// Decodes a dispatch of either kind.
    pub fn launch(&self) -> Launch {
        let field = |byte: usize, bits: u32| self.0[byte / 8] >> (byte % 8 * 8) & ((1 << bits) - 1);
        let workgroup = [field(4, 16), field(6, 16), field(8, 16)];
        let (dimensions, grid) = if self.is_dispatch() {
            (field(2, 2), [field(12, 32), field(16, 32), field(20, 32)])
        } else {
            let clusters = [field(12, 32), field(16, 16), field(18, 16)];
            (
                field(3, 2),
                [0, 1, 2].map(|axis| clusters[axis] * field(20 + axis, 8) * workgroup[axis]),
            )
        };
        let (private_bytes, group_bytes) = (field(24, 32), field(28, 32));
        Launch {
            kernel_object: self.0[4],
            dimensions,
            grid,
            workgroup,
            private_bytes,
            group_bytes,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn packet(fields: &[(usize, &[u8])]) -> Packet {
        let mut bytes = [0; 64];
        fields
            .iter()
            .for_each(|(at, value)| bytes[*at..][..value.len()].copy_from_slice(value));
        Packet(std::array::from_fn(|word| {
            u64::from_le_bytes(bytes.as_chunks().0[word])
        }))
    }

    #[test]
    fn both_dispatch_kinds_decode_to_the_same_launch() {
        let common = [
            (4, &[64, 0, 2, 0, 1, 0][..]),
            (24, &[16, 0, 0, 0, 0, 1]),
            (32, &[0, 0x10]),
        ];
        let plain = [(0, &[2, 1, 3][..]), (12, &[0, 5, 0, 0, 6, 0, 0, 0, 7])];
        let extended = [
            (0, &[0, 1, 3, 3][..]),
            (12, &[5, 0, 0, 0, 3, 0, 7, 0, 4, 1, 1]),
        ];
        let expected = Launch {
            kernel_object: 0x1000,
            dimensions: 3,
            grid: [1280, 6, 7],
            workgroup: [64, 2, 1],
            private_bytes: 16,
            group_bytes: 256,
        };
        for (fields, kind) in [(plain, Kind::Dispatch), (extended, Kind::ExtendedDispatch)] {
            let packet = packet(&[&common[..], &fields].concat());
            assert_eq!((packet.kind(), packet.launch()), (kind, expected));
        }
    }
}
