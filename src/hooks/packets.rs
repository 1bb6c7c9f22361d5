//! The packet handler that the runtime calls for every traced queue.

use crate::failure::guarded;
use crate::queue::{Lane, Submitter};
use crate::session::Session;
use hsa_abi::{Packet, PacketHandler, PacketWriter};
use std::ffi::c_void;

/// The handler for `lane`. There are two, so that a ring without a meter pays nothing for one.
pub fn handler_for(lane: &Lane) -> PacketHandler {
    match lane.meter {
        Some(_) => handle::<true>,
        None => handle::<false>,
    }
}

/// Calls `writer` exactly once, as ROCr 5 requires, and never blocks.
///
/// # Safety
/// Only the runtime may call this, as the handler that was registered with a lane as its data.
unsafe extern "C" fn handle<const METERED: bool>(
    packets: *const Packet,
    count: u64,
    index: u64,
    lane: *mut c_void,
    writer: PacketWriter,
) {
    // SAFETY: the runtime passes the lane that we registered and `count` packets, and calls us as
    // that lane's handler. The writer copies the packets before it returns.
    unsafe {
        let lane = &*lane.cast::<Lane>();
        if count == 1
            && let Some(packet) = lane
                .submitter
                .with(|submitter| submitter.quickest::<METERED>(lane, &*packets, index))
        {
            return writer(&packet, 1);
        }
        if count == 1
            && lane
                .submitter
                .with(|submitter| submitter.passes_while_paused::<METERED>(lane, &*packets))
        {
            return writer(packets, 1);
        }
        handle_simply(packets, count, index, lane, writer);
    }
}

/// # Safety
/// As for [`handle`].
#[inline(never)]
unsafe extern "C" fn handle_simply(
    packets: *const Packet,
    count: u64,
    index: u64,
    lane: &Lane,
    writer: PacketWriter,
) {
    // SAFETY: as in `handle`.
    unsafe {
        lane.submitter.with(|submitter| {
            if count == 1
                && let Some(Some(packet)) = guarded(|| submitter.shortcut(lane, &*packets, index))
            {
                return writer(&packet, 1);
            }
            handle_generally(
                submitter,
                lane,
                std::slice::from_raw_parts(packets, count as usize),
                index,
                writer,
            );
        });
    }
}

#[inline(never)]
unsafe fn handle_generally(
    submitter: &mut Submitter,
    lane: &Lane,
    packets: &[Packet],
    index: u64,
    writer: PacketWriter,
) {
    // In a forked child the trace is not mapped; after shut-down our signals are gone.
    let is_traced = Session::current().is_some_and(|session| std::ptr::eq(session, lane.session));
    let result = match is_traced.then(|| guarded(|| submitter.rewrite(lane, packets, index))) {
        Some(Some(())) => submitter.result(),
        Some(None) => {
            submitter.missed(packets.len());
            packets
        }
        None => packets,
    };
    // SAFETY: the caller passes the runtime's writer, which copies the packets before it returns.
    unsafe { writer(result.as_ptr(), result.len() as u64) }
}
