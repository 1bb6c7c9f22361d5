//! The AQL processor's rules, with rounds driven by hand instead of by the engine's thread.

mod models;
mod rccl;
mod timed;

use super::*;

const RING: u64 = 0x1_0000;
const RECORD: u64 = 0x2_0000;
const SIGNALS: u64 = 0x3_0000;
const CODE: u64 = 0x4_0000;
/// The kernel objects: one ends at once, the other sleeps for one round first.
const EMPTY: u64 = CODE;
const SLOW: u64 = CODE + 512;
/// A test submits at most this many, and has the later signals for other uses.
const PACKETS: u64 = 5;
/// The signal that takes queue errors.
const INACTIVE: u64 = 9;

const DISPATCH: u64 = 2;
const BARRIER_AND: u64 = 3;
const BARRIER_OR: u64 = 5;
const BARRIER_BIT: u64 = 1 << 8;

/// A profiled queue, and signals that start at 1.
struct Bench {
    device: &'static Device,
    machine: Machine,
    ring: Ring,
}

fn signal(number: u64) -> u64 {
    SIGNALS + 64 * number
}

impl Bench {
    fn new() -> Self {
        Self::with_processor("sampling")
    }

    fn with_processor(model: &str) -> Self {
        Self::with_settings(&[("SOFTGPU_PROCESSOR", model)])
    }

    fn with_settings(settings: &[(&str, &str)]) -> Self {
        let variable = |asked: &str| {
            let setting = settings.iter().find(|(name, _)| *name == asked);
            setting.map(|(_, value)| value.to_string())
        };
        let device = Device::leak(Config::parse(variable, 0).unwrap());
        let mut machine = Machine::new(&device.config);
        for start in [RING, RECORD, SIGNALS, CODE] {
            machine.hardware.memory.map_zeroed(start, 4096);
        }
        let ring = Ring {
            id: 0,
            gpu: 0,
            base: RING,
            bytes: 4096,
            write_pointer: RECORD + 56,
            read_pointer: RECORD + 128,
            doorbell: Box::leak(Box::default()),
        };
        machine.attach(QueueKind::Aql, ring);
        let bench = Self {
            device,
            machine,
            ring,
        };
        (RING..RING + ring.bytes)
            .step_by(PACKET_BYTES as usize)
            .for_each(|slot| bench.store(slot, packet::INVALID.into()));
        bench.store(RECORD + 180, 8);
        bench.store(RECORD + 192, signal(INACTIVE));
        (0..INACTIVE).for_each(|number| bench.store(signal(number) + 8, 1));
        // s_endpgm; and s_sleep 1, s_endpgm
        for (object, code) in [(EMPTY, 0xbf81_0000), (SLOW, 0xbf81_0000_bf8e_0001)] {
            bench.store(object + 16, 256);
            bench.store(object + 256, code);
        }
        bench
    }

    fn store(&self, address: u64, value: u64) {
        self.machine
            .hardware
            .memory
            .store(address, 8, value)
            .unwrap();
    }

    fn load(&self, address: u64) -> u64 {
        self.machine.hardware.memory.load(address, 8).unwrap()
    }

    /// Writes a packet that completes the signal with the packet's own index.
    fn write(&self, index: u64, fields: &[u64]) {
        let slot = RING + PACKET_BYTES * index;
        (slot..)
            .step_by(8)
            .zip(fields)
            .for_each(|(address, &field)| self.store(address, field));
        self.store(slot + 56, signal(index));
    }

    fn submit(&self, fields: &[u64]) {
        let index = self.load(self.ring.write_pointer);
        self.write(index, fields);
        self.store(self.ring.write_pointer, index + 1);
        self.ring.doorbell.store(index, Relaxed);
    }

    fn dispatch(&self, flags: u64, object: u64) {
        self.submit(&[
            DISPATCH | flags | 1 << 32 | 1 << 48,
            1 | 1 << 32,
            1 | 1 << 32,
            0,
            object,
        ]);
    }

    /// Runs a round and lists the packets that have completed so far.
    fn round(&mut self) -> Vec<u64> {
        self.machine.run_round(self.device);
        (0..PACKETS)
            .filter(|&index| self.load(signal(index) + 8) == 0)
            .collect()
    }
}

#[test]
fn only_the_barrier_bit_orders_kernels() {
    let mut bench = Bench::new();
    bench.dispatch(0, SLOW);
    bench.dispatch(0, EMPTY);
    bench.dispatch(BARRIER_BIT, EMPTY);
    assert_eq!(bench.round(), [1]);
    assert_eq!(
        bench.load(bench.ring.read_pointer),
        2,
        "both launched packets have left the ring"
    );
    assert_eq!(bench.round(), [0, 1, 2]);
    let (start, end) = (32, 40);
    let stamps = [
        (0, start),
        (1, start),
        (1, end),
        (0, end),
        (2, start),
        (2, end),
    ];
    assert!(
        stamps
            .map(|(index, field)| bench.load(signal(index) + field))
            .is_sorted_by(|a, b| a < b)
    );
}

#[test]
fn barriers_hold_the_queue_until_their_signals_allow() {
    let mut bench = Bench::new();
    bench.submit(&[BARRIER_OR, signal(5), 0, signal(6)]);
    bench.submit(&[BARRIER_AND, signal(5), 0, signal(6)]);
    bench.submit(&[2 << 16, signal(7), 0x30, 0xf0, 0]); // until its second digit is 3
    bench.dispatch(0, EMPTY);
    for (released, value, count) in [(7, 0x03, 0), (6, 0, 1), (5, 0, 2), (7, 0x137, 4)] {
        bench.store(signal(released) + 8, value);
        assert_eq!(bench.round().len(), count);
    }
}

#[test]
fn a_bad_packet_stops_the_queue_with_its_code() {
    for (first_word, code) in [(9, 32), (77 << 16, 256), (DISPATCH, 2)] {
        let mut bench = Bench::new();
        bench.submit(&[first_word]);
        bench.dispatch(0, EMPTY);
        assert!(bench.round().is_empty());
        assert_eq!(bench.load(signal(INACTIVE) + 8), code);
    }
}

#[test]
fn freed_code_faults_and_leaves_the_kernel_unfinished() {
    let mut bench = Bench::new();
    let event = bench
        .device
        .events
        .create(8, true, &bench.device.log)
        .unwrap();
    bench.dispatch(0, EMPTY);
    assert_eq!(bench.round(), [0]);
    bench.machine.free(CODE);
    bench.dispatch(0, EMPTY);
    assert_eq!(bench.round(), [0]);
    assert_eq!(
        bench.device.events.take_fault(event).unwrap().address,
        EMPTY + 16
    );
}

#[test]
fn a_paused_queue_waits() {
    let mut bench = Bench::new();
    bench.dispatch(0, EMPTY);
    bench.machine.pause_queue(0, true);
    assert!(bench.round().is_empty());
    bench.machine.pause_queue(0, false);
    assert_eq!(bench.round(), [0]);
}
