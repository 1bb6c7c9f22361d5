//! Moving the bodies of the packets that the fast path takes. Their headers are only noted.

use super::rewrite::Run;
use super::rings::{GpuSlot, Rings, Slot};
use hsa_abi::{Packet, SignalHandle};

/// A run of as many packets as there are `headers`, or up to the end of either ring.
pub struct Many<'a, R> {
    pub rings: R,
    pub index: u64,
    pub position: u64,
    pub headers: &'a mut [u32],
}

/// A run of one packet, which spares the usual doorbell a loop.
pub struct One<'a, R: Rings> {
    pub from: R::Slot,
    pub to: &'a R::GpuSlot,
    pub header: &'a mut u32,
}

impl<R: Rings> Run for Many<'_, R> {
    #[inline(always)]
    fn pass(
        self,
        limit: usize,
        mut choose: impl FnMut(&Packet, usize) -> Option<SignalHandle>,
    ) -> usize {
        let slots = self.rings.slots(self.index);
        let slots = slots.zip(self.rings.gpu_slots(self.position));
        let (limit, mut passed) = (limit.min(self.headers.len()), 0);
        for ((from, to), header) in slots.zip(&mut self.headers[..limit]) {
            if pass(&from, &to, header, passed, &mut choose).is_none() {
                break;
            }
            passed += 1;
        }
        passed
    }
}

impl<R: Rings> Run for One<'_, R> {
    #[inline(always)]
    fn pass(
        self,
        limit: usize,
        mut choose: impl FnMut(&Packet, usize) -> Option<SignalHandle>,
    ) -> usize {
        (limit != 0 && pass(&self.from, self.to, self.header, 0, &mut choose).is_some()).into()
    }
}

#[inline(always)]
fn pass(
    from: &impl Slot,
    to: &impl GpuSlot,
    header: &mut u32,
    nth: usize,
    choose: &mut impl FnMut(&Packet, usize) -> Option<SignalHandle>,
) -> Option<()> {
    // A body in a free slot means nothing. Reading the packet again for `choose` costs less than
    // keeping all of it in registers.
    to.write_body(&from.packet()?);
    let packet = from.packet()?;
    *header = packet.header();
    to.write_signal(choose(&packet, nth)?);
    from.invalidate();
    Some(())
}
