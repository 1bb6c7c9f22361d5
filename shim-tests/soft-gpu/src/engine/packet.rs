//! The 64-byte AQL packets.

use crate::driver::topology::LDS_BYTES;

pub const PACKET_BYTES: u64 = 64;
/// The type of a slot that holds no packet.
pub const INVALID: u8 = 1;

const MAX_WORKGROUP_ITEMS: u64 = 1024;

/// What a packet asks for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Dispatch,
    BarrierAnd,
    BarrierOr,
    BarrierValue,
    /// PM4 commands, which the runtime sends only to flush caches after loading code.
    CacheFlush,
    UnknownVendor,
}

/// The values through which the packet processor tells the runtime why it stopped a queue.
#[derive(Clone, Copy, Debug, PartialEq)]
#[repr(u64)]
pub enum QueueError {
    Dimensions = 2,
    GroupMemory = 4,
    NullCode = 8,
    Format = 32,
    WorkgroupSize = 64,
    VendorFormat = 256,
    Trap = 0x8000_0000,
}

/// A copy of a packet.
#[derive(Clone, Copy)]
pub struct Packet(pub [u64; 8]);

impl Packet {
    pub fn header(&self) -> u16 {
        self.0[0] as u16
    }

    /// Whether all earlier packets of the queue must finish first.
    pub fn has_barrier_bit(&self) -> bool {
        self.header() & 1 << 8 != 0
    }

    pub fn vendor_format(&self) -> u8 {
        (self.0[0] >> 16) as u8
    }

    pub fn completion_signal(&self) -> u64 {
        self.0[7]
    }

    /// What the packet asks for, if it is well formed.
    pub fn kind(&self, accept_unknown: bool) -> Result<Kind, QueueError> {
        match (self.header() as u8, self.vendor_format()) {
            (2, _) => self.check_dispatch().map(|()| Kind::Dispatch),
            (3, _) => Ok(Kind::BarrierAnd),
            (5, _) => Ok(Kind::BarrierOr),
            (0, 1) => Ok(Kind::CacheFlush),
            (0, 2) => Ok(Kind::BarrierValue),
            (0, _) if accept_unknown => Ok(Kind::UnknownVendor),
            (0, _) => Err(QueueError::VendorFormat),
            _ => Err(QueueError::Format),
        }
    }

    fn check_dispatch(&self) -> Result<(), QueueError> {
        match self.workgroup().map(u64::from).iter().product() {
            0 => Err(QueueError::Dimensions),
            items if items > MAX_WORKGROUP_ITEMS => Err(QueueError::WorkgroupSize),
            _ if self.group_bytes() > LDS_BYTES => Err(QueueError::GroupMemory),
            _ if self.kernel_object() == 0 => Err(QueueError::NullCode),
            _ => Ok(()),
        }
    }

    pub fn workgroup(&self) -> [u32; 3] {
        [self.0[0] >> 32, self.0[0] >> 48, self.0[1]].map(|size| (size as u16).into())
    }

    pub fn grid(&self) -> [u32; 3] {
        [self.0[1] >> 32, self.0[2], self.0[2] >> 32].map(|size| size as u32)
    }

    pub fn group_bytes(&self) -> u32 {
        (self.0[3] >> 32) as u32
    }

    pub fn kernel_object(&self) -> u64 {
        self.0[4]
    }

    pub fn arguments(&self) -> u64 {
        self.0[5]
    }

    /// The signals that a barrier of `kind` waits for.
    pub fn dependencies(&self, kind: Kind) -> impl Iterator<Item = u64> {
        let slots = if kind == Kind::BarrierValue {
            &self.0[1..2]
        } else {
            &self.0[1..6]
        };
        slots.iter().copied().filter(|&signal| signal != 0)
    }

    /// Whether a dependency with `value` satisfies a barrier of `kind`.
    pub fn is_met_by(&self, kind: Kind, value: u64) -> bool {
        if kind != Kind::BarrierValue {
            return value == 0;
        }
        let (masked, wanted) = ((value & self.0[3]) as i64, self.0[2] as i64);
        match self.0[4] as u32 {
            0 => masked == wanted,
            1 => masked != wanted,
            2 => masked < wanted,
            _ => masked >= wanted,
        }
    }
}
