//! Driver events: what the runtime's threads sleep on, and how faults reach them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::Errno;
use crate::log::Log;
use crate::os;

/// The event type behind interrupt signals.
pub const SIGNAL: u32 = 0;
const MEMORY_FAULT: u32 = 8;
/// A signal event's id is also its slot in the runtime's mailbox page.
const SIGNAL_IDS: Range<u32> = 1..4096;
const OTHER_IDS: Range<u32> = 4096..u32::MAX;

/// What the memory-fault event carries.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FaultReport {
    pub gpu_id: u32,
    pub address: u64,
}

/// An event that a thread waits for.
#[derive(Clone, Copy)]
pub struct Awaited {
    pub id: u32,
    /// The age at which the thread last saw it, or zero if the runtime does not count ages.
    pub last_age: u64,
}

/// An auto-reset event resets for each thread separately. With a single flag, one thread can take
/// the wake-up meant for another: the runtime shares one event among all its queues, and on a busy
/// machine `hsa_queue_destroy` then sleeps for ever.
#[derive(Default)]
struct Event {
    kind: u32,
    auto_reset: bool,
    /// One more than how often it has been set.
    age: u64,
    /// Its age at the last explicit reset.
    reset_at: u64,
    /// Its age when each thread last stopped waiting for it.
    seen: BTreeMap<i32, u64>,
    waiters: Vec<Arc<Condvar>>,
    fault: Option<FaultReport>,
}

impl Event {
    fn set(&mut self) {
        self.age += 1;
        for waiter in &self.waiters {
            waiter.notify_one();
        }
    }

    /// Adds a waiter and returns the age from which the event counts as fired for it.
    fn enrol(&mut self, waiter: &Arc<Condvar>, thread: i32, last_age: u64) -> u64 {
        self.waiters.push(Arc::clone(waiter));
        if last_age != 0 && last_age != self.age {
            return self.age;
        }
        self.seen
            .get(&thread)
            .map_or(0, |age| *age)
            .max(self.reset_at)
            + 1
    }

    fn leave(&mut self, waiter: &Arc<Condvar>, thread: i32) {
        self.waiters.retain(|other| !Arc::ptr_eq(other, waiter));
        if self.auto_reset {
            self.seen.insert(thread, self.age);
        }
    }
}

/// What a sleeping thread waits for.
struct Wait {
    /// Each event's id, and the age from which it counts as fired.
    awaited: Vec<(u32, u64)>,
    all: bool,
}

impl Wait {
    fn is_over(&self, table: &Table) -> bool {
        let mut fired = self
            .awaited
            .iter()
            .map(|(id, age)| table.events.get(id).is_none_or(|event| event.age >= *age));
        if self.all {
            fired.all(|fired| fired)
        } else {
            fired.any(|fired| fired)
        }
    }
}

#[derive(Default)]
struct Table {
    events: BTreeMap<u32, Event>,
    most_signals: usize,
    /// The threads that run signal handlers, with the wait that each is in. They are known by
    /// waiting for several events at once.
    handlers: BTreeMap<i32, Option<Arc<Wait>>>,
}

impl Table {
    fn note_wait(&mut self, thread: i32, wait: Option<&Arc<Wait>>) {
        if let Some(handler) = self.handlers.get_mut(&thread) {
            *handler = wait.cloned();
        }
    }
}

/// All events of the process.
#[derive(Default)]
pub struct Events(Mutex<Table>);

impl Events {
    /// Makes an event with the lowest free id.
    pub fn create(&self, kind: u32, auto_reset: bool, log: &Log) -> Result<u32, Errno> {
        let table = &mut *self.0.lock();
        let mut ids = if kind == SIGNAL {
            SIGNAL_IDS
        } else {
            OTHER_IDS
        };
        let mut taken = table.events.range(ids.clone()).map(|(id, _)| *id);
        let id = ids
            .find(|&id| taken.next() != Some(id))
            .ok_or(libc::ENOSPC)?;
        table.events.insert(
            id,
            Event {
                kind,
                auto_reset,
                age: 1,
                reset_at: 1,
                ..Event::default()
            },
        );
        let live = table.events.len() - table.events.range(OTHER_IDS).count();
        if live > table.most_signals {
            table.most_signals = live;
            log.line("signal_event", format_args!(r#""live":{live}"#));
        }
        Ok(id)
    }

    /// Removes an event and wakes its waiters.
    pub fn destroy(&self, id: u32) {
        if let Some(mut event) = self.0.lock().events.remove(&id) {
            event.set();
        }
    }

    pub fn set(&self, id: u32) {
        if let Some(event) = self.0.lock().events.get_mut(&id) {
            event.set();
        }
    }

    pub fn reset(&self, id: u32) {
        if let Some(event) = self.0.lock().events.get_mut(&id) {
            event.reset_at = event.age;
        }
    }

    /// Fires every memory-fault event.
    pub fn raise_fault(&self, report: FaultReport) {
        let mut table = self.0.lock();
        for event in table
            .events
            .values_mut()
            .filter(|event| event.kind == MEMORY_FAULT)
        {
            event.fault.get_or_insert(report);
            event.set();
        }
    }

    /// Hands over the fault that event `id` carries, if any.
    pub fn take_fault(&self, id: u32) -> Option<FaultReport> {
        if !OTHER_IDS.contains(&id) {
            return None;
        }
        self.0.lock().events.get_mut(&id)?.fault.take()
    }

    /// Sleeps until one of `events` fires, or `all` have, and brings their ages up to date.
    /// Returns false if the time ran out.
    pub fn wait(
        &self,
        events: &mut [Awaited],
        all: bool,
        timeout: Duration,
    ) -> Result<bool, Errno> {
        let deadline = Instant::now() + timeout;
        let (waiter, thread) = (Arc::new(Condvar::new()), os::thread_id());
        let mut table = self.0.lock();
        if !events
            .iter()
            .all(|event| table.events.contains_key(&event.id))
        {
            return Err(libc::EINVAL);
        }
        let enrol = |&Awaited { id, last_age }| {
            Some((
                id,
                table.events.get_mut(&id)?.enrol(&waiter, thread, last_age),
            ))
        };
        let awaited: Vec<_> = events.iter().filter_map(enrol).collect();
        let wait = Arc::new(Wait { awaited, all });
        if events.len() > 1 {
            table.handlers.entry(thread).or_default();
        }
        table.note_wait(thread, Some(&wait));
        waiter.wait_while_until(&mut table, |table| !wait.is_over(table), deadline);
        table.note_wait(thread, None);
        for Awaited { id, last_age } in events {
            if let Some(event) = table.events.get_mut(id) {
                event.leave(&waiter, thread);
                if *last_age != 0 {
                    *last_age = event.age;
                }
            }
        }
        Ok(wait.is_over(&table))
    }

    /// Whether another thread that runs signal handlers is awake, or about to be. Gives up at
    /// `deadline`, since the caller may have interrupted the lock's holder.
    pub fn has_busy_handler(&self, deadline: Instant) -> bool {
        let Some(table) = self.0.try_lock_until(deadline) else {
            return false;
        };
        table.handlers.iter().any(|(&thread, wait)| {
            let is_awake = wait.as_ref().is_none_or(|wait| wait.is_over(&table));
            is_awake && thread != os::thread_id() && os::thread_exists(thread)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create(events: &Events, kind: u32) -> Result<u32, Errno> {
        events.create(kind, true, &Log::new(None))
    }

    fn ageless<const N: usize>(ids: [u32; N]) -> [Awaited; N] {
        ids.map(|id| Awaited { id, last_age: 0 })
    }

    #[test]
    fn an_event_counts_as_fired_until_its_age_has_been_seen() {
        let events = Events::default();
        let id = create(&events, SIGNAL).unwrap();
        let wait = |last_age| {
            let mut awaited = [Awaited { id, last_age }];
            let fired = events.wait(&mut awaited, false, Duration::ZERO).unwrap();
            (fired, awaited[0].last_age)
        };
        assert_eq!(wait(1), (false, 1));
        events.set(id);
        assert_eq!([1, 1, 2].map(wait), [(true, 2), (true, 2), (false, 2)]);
    }

    #[test]
    fn an_event_fires_once_for_each_thread() {
        let events = Events::default();
        let ids = [create(&events, SIGNAL).unwrap()];
        events.set(ids[0]);
        let fires_once = || {
            assert_eq!(
                events.wait(&mut ageless(ids), false, Duration::ZERO),
                Ok(true)
            );
            assert_eq!(
                events.wait(&mut ageless(ids), false, Duration::ZERO),
                Ok(false)
            );
        };
        fires_once();
        std::thread::scope(|scope| scope.spawn(fires_once).join().unwrap());
    }

    #[test]
    fn setting_wakes_every_waiter() {
        let events = Events::default();
        let id = create(&events, SIGNAL).unwrap();
        std::thread::scope(|scope| {
            let wait = || events.wait(&mut ageless([id]), false, Duration::from_secs(60));
            let waiters = [scope.spawn(wait), scope.spawn(wait)];
            while events.0.lock().events[&id].waiters.len() < 2 {
                std::thread::yield_now();
            }
            events.set(id);
            assert_eq!(waiters.map(|waiter| waiter.join().unwrap()), [Ok(true); 2]);
        });
    }

    #[test]
    fn a_handler_thread_is_busy_from_its_event_until_it_waits_again() {
        let events = Events::default();
        let ids = [SIGNAL; 2].map(|kind| create(&events, kind).unwrap());
        let is_busy = || events.has_busy_handler(Instant::now() + Duration::from_secs(60));
        let is_busy_once_asleep = || {
            while events.0.lock().events[&ids[0]].waiters.is_empty() {
                std::thread::yield_now();
            }
            is_busy()
        };
        let handler_returns = std::sync::Barrier::new(2);
        let seen = std::thread::scope(|scope| {
            scope.spawn(|| {
                let wait = || events.wait(&mut ageless(ids), false, Duration::from_secs(60));
                wait().unwrap();
                handler_returns.wait();
                wait().unwrap();
            });
            let before = is_busy_once_asleep();
            events.set(ids[1]);
            let woken = is_busy();
            handler_returns.wait();
            let after = is_busy_once_asleep();
            events.set(ids[1]);
            [before, woken, after]
        });
        assert_eq!(seen, [false, true, false]);
    }

    #[test]
    fn signal_ids_run_out_and_are_reused() {
        let events = Events::default();
        assert!(
            SIGNAL_IDS
                .into_iter()
                .all(|id| create(&events, SIGNAL) == Ok(id))
        );
        assert_eq!(create(&events, SIGNAL), Err(libc::ENOSPC));
        events.destroy(77);
        assert_eq!(create(&events, SIGNAL), Ok(77));
    }

    #[test]
    fn a_fault_fires_only_the_fault_event() {
        let events = Events::default();
        let [signal, fault] = [SIGNAL, MEMORY_FAULT].map(|kind| create(&events, kind).unwrap());
        let report = FaultReport {
            gpu_id: 1,
            address: 0x1000,
        };
        events.raise_fault(report);
        assert_eq!(
            events.wait(&mut ageless([signal]), false, Duration::ZERO),
            Ok(false)
        );
        assert_eq!(
            events.wait(&mut ageless([signal, fault]), false, Duration::ZERO),
            Ok(true)
        );
        assert_eq!(events.take_fault(fault), Some(report));
    }
}
