//! Routes a wave's accesses to global memory, the workgroup's memory or a lane's own.

use super::wave::{LANES, Wave};
use super::{Environment, Launch};
use crate::memory::{Fault, LDS_APERTURE, PRIVATE_APERTURE};

/// Where a kernel finds its dispatch packet. The ring's slot may be reused while it runs.
pub const PACKET_ADDRESS: u64 = 3 << 48;
/// The hardware's limit on a work-item's own memory.
const MAX_PRIVATE_BYTES: usize = 128 << 10;

/// Everything that the waves of one workgroup can address.
pub struct Bus<'a> {
    pub environment: &'a Environment<'a>,
    pub launch: &'a Launch,
    pub lds: &'a mut [u8],
}

impl Bus<'_> {
    /// Reads `width` bytes: 1, 2, 4 or 8.
    #[inline]
    pub fn load(
        &mut self,
        wave: &mut Wave,
        lane: usize,
        address: u64,
        width: u64,
    ) -> Result<u64, Fault> {
        if address < LDS_APERTURE {
            return self.environment.memory.load(address, width);
        }
        let offset = address.wrapping_sub(PACKET_ADDRESS) as usize;
        let packet = self.launch.packet.map(u64::to_le_bytes);
        match packet
            .as_flattened()
            .get(offset..)
            .and_then(|rest| rest.get(..width as usize))
        {
            Some(bytes) => Ok(little_endian(bytes)),
            None => Ok(little_endian(self.local(wave, lane, address, width)?)),
        }
    }

    #[inline]
    pub fn store(
        &mut self,
        wave: &mut Wave,
        lane: usize,
        address: u64,
        width: u64,
        value: u64,
    ) -> Result<(), Fault> {
        if address < LDS_APERTURE {
            return self.environment.memory.store(address, width, value);
        }
        let bytes = self.local(wave, lane, address, width)?;
        bytes.copy_from_slice(&value.to_le_bytes()[..bytes.len()]);
        Ok(())
    }

    /// Atomically replaces `width` bytes (4 or 8) and returns what they were.
    pub fn update(
        &mut self,
        wave: &mut Wave,
        lane: usize,
        address: u64,
        width: u64,
        change: impl Fn(u64) -> u64,
    ) -> Result<u64, Fault> {
        if address < LDS_APERTURE {
            return self.environment.memory.update(address, width, change);
        }
        let old = self.load(wave, lane, address, width)?;
        self.store(wave, lane, address, width, change(old))
            .map(|()| old)
    }

    fn local<'s>(
        &'s mut self,
        wave: &'s mut Wave,
        lane: usize,
        address: u64,
        width: u64,
    ) -> Result<&'s mut [u8], Fault> {
        let start = address as u32 as usize;
        let range = start..start + width as usize;
        let bytes = match address - start as u64 {
            LDS_APERTURE => self.lds.get_mut(range),
            PRIVATE_APERTURE if range.end <= MAX_PRIVATE_BYTES => {
                wave.private.resize_with(LANES, Vec::new);
                let own = &mut wave.private[lane];
                own.resize(own.len().max(range.end), 0);
                own.get_mut(range)
            }
            _ => None,
        };
        bytes.ok_or(Fault(address))
    }
}

fn little_endian(bytes: &[u8]) -> u64 {
    bytes
        .iter()
        .rfold(0, |value, &byte| value << 8 | u64::from(byte))
}
