//! HSA signals as the GPU sees them: a handle is the address of a 64-byte record.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use crate::driver::events::Events;
use crate::memory::{Fault, Memory};

const VALUE: usize = 1;
const MAILBOX: usize = 2;
const EVENT_ID: usize = 3;
const START_TICK: usize = 4;
const END_TICK: usize = 5;

pub struct Signal<'a> {
    record: &'a [AtomicU64; 8],
    memory: &'a Memory,
}

impl<'a> Signal<'a> {
    pub fn at(memory: &'a Memory, handle: u64) -> Result<Self, Fault> {
        Ok(Self {
            record: memory.cell(handle)?,
            memory,
        })
    }

    /// Pairs with the release by which the host or another queue changed it.
    pub fn value(&self) -> u64 {
        self.record[VALUE].load(Acquire)
    }

    /// Writes the end last, so that whoever sees it also sees the start.
    pub fn stamp(&self, start: u64, end: u64) {
        self.record[START_TICK].store(start, Relaxed);
        self.record[END_TICK].store(end, Release);
    }

    pub fn decrement(&self, events: &Events) -> Result<(), Fault> {
        self.change(events, |value| _ = value.fetch_sub(1, SeqCst))
    }

    pub fn store(&self, new: u64, events: &Events) -> Result<(), Fault> {
        self.change(events, |value| value.store(new, SeqCst))
    }

    fn change(&self, events: &Events, write: impl FnOnce(&AtomicU64)) -> Result<(), Fault> {
        // Read first: the host may destroy the signal as soon as its value changes.
        let mailbox = self.record[MAILBOX].load(Relaxed);
        let event = self.record[EVENT_ID].load(Relaxed) as u32;
        write(&self.record[VALUE]);
        if mailbox != 0 {
            self.memory.store(mailbox, 8, event.into())?;
            events.set(event);
        }
        Ok(())
    }
}
