//! Entries of the names stream, as the model's types.

use super::clock::HostClock;
use super::entries::{Entries, Entry, Texts};
use super::index::{gpu_number, id, optional_gpu};
use crate::format::names::{Kind, queue, queue_flags, signal, thread};
use crate::model::*;
use crate::text::demangle;
use crate::{FaultKind, NoteKind};
use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

/// Ranges nested deeper than this are shown as outermost, so that walking up stays cheap.
const MAX_RANGE_DEPTH: u32 = 4096;
/// Demangled names may take this much, plus a multiple of their symbols. The rest stay mangled.
const DEMANGLED_BYTES: usize = 64 << 20;
const DEMANGLED_GROWTH: usize = 8;
const MAX_ARCHITECTURE_BYTES: usize = 256;

fn nonzero(word: u64) -> Option<u64> {
    (word != 0).then_some(word)
}

/// GPUs by number. A later entry for the same number replaces an earlier one.
pub fn gpus(entries: &Entries, texts: &mut Texts) -> BTreeMap<u32, Gpu> {
    let gpus = entries.of(Kind::Gpu).map(|entry| {
        let [number, architecture, name, domain, location, compute_units] = entry.fixed();
        let (bus, device, function) = (location >> 8 & 0xFF, location >> 3 & 0x1F, location & 7);
        Gpu {
            number: gpu_number(number),
            architecture: texts.get(architecture),
            name: texts.get(name),
            pci_address: format!("{domain:04x}:{bus:02x}:{device:02x}.{function}"),
            compute_units: compute_units as u32,
            ticks_per_second: entry.live(0),
            clock_error_ns: None,
        }
    });
    gpus.map(|gpu| (gpu.number, gpu)).collect()
}

pub fn queue(entry: Entry) -> Queue {
    let [gpu, slots, queue_type, flags, created_ns] = entry.fixed();
    Queue {
        gpu: gpu_number(gpu),
        slots: slots as u32,
        queue_type: queue_type as u32,
        shared_with_tool: flags & queue_flags::SHARED_WITH_TOOL != 0,
        created_ns,
        destroyed_ns: nonzero(entry.live(queue::DESTROYED_NS)),
        accounting: Accounting {
            filtered: entry.live(queue::FILTERED),
            overwritten: entry.live(queue::NO_ROOM),
            ..Accounting::default()
        },
        packets: 0,
        unknown_packets: entry.live(queue::UNKNOWN_PACKETS),
        markers: entry.live(queue::MARKERS),
        barriers: entry.live(queue::BARRIERS),
        markers_dropped: entry.live(queue::MARKERS_DROPPED),
        missed: entry.live(queue::MISSED),
    }
}

pub fn kernels(entries: &Entries, texts: &mut Texts, gpus: &BTreeMap<u32, Gpu>) -> Table<Kernel> {
    let mut demangled = HashMap::<u64, (Text, bool)>::new();
    let mut room = DEMANGLED_BYTES;
    let mut kernels = entries.table(Kind::Kernel, |entry| {
        let [
            symbol,
            address,
            gpu,
            group,
            private,
            arguments,
            rsrc1,
            rsrc3,
            properties,
        ] = entry.fixed();
        let (gpu, symbol_text) = (gpu_number(gpu), texts.get(symbol));
        let named = !symbol_text.is_empty();
        let (raw_name, (name, is_collective)) = if named {
            let name = demangled.entry(symbol).or_insert_with(|| {
                room += DEMANGLED_GROWTH * symbol_text.len();
                let name = Some(demangle(&symbol_text)).filter(|name| name.len() <= room);
                let name = name.unwrap_or(Cow::Borrowed(&symbol_text));
                room -= name.len();
                (name.as_ref().into(), Kernel::names_a_collective(&name))
            });
            (symbol_text, name.clone())
        } else {
            let name = Text::from(format!("kernel@{address:#x}"));
            (name.clone(), (name, false))
        };
        let architecture = gpus.get(&gpu).map(|gpu| &*gpu.architecture);
        let architecture =
            architecture.filter(|text| named && text.len() <= MAX_ARCHITECTURE_BYTES);
        Kernel {
            is_runtime: Kernel::names_a_runtime_kernel(&name),
            is_collective,
            name,
            raw_name,
            address,
            gpu,
            static_group_bytes: group as u32,
            static_private_bytes: private as u32,
            argument_bytes: arguments as u32,
            registers: architecture
                .map(|text| Registers::from_descriptor(text, rsrc1, rsrc3, properties)),
        }
    });
    for entry in entries.of(Kind::Registers) {
        let [kernel, vector, accumulator, scalar] = entry.fixed();
        if let Some(kernel) = kernels.get_mut(id(kernel)) {
            kernel.registers = Some(Registers {
                vector: vector as u32,
                accumulator: accumulator as u32,
                scalar: scalar as u32,
                wave_size: 0,
            });
        }
    }
    kernels
}

pub fn launch(entry: Entry) -> Launch {
    let [kernel, dimensions, gx, gy, gz, wx, wy, wz, private, group] = entry.fixed();
    Launch {
        kernel: id(kernel),
        dimensions: dimensions as u32,
        grid: [gx, gy, gz].map(|size| size as u32),
        workgroup: [wx, wy, wz].map(|size| size as u32),
        private_bytes: private as u32,
        group_bytes: group as u32,
    }
}

pub fn context(entry: Entry) -> Context {
    let [thread, range, process_range, site] = entry.fixed().map(id);
    Context {
        thread,
        range,
        process_range,
        site,
    }
}

pub fn thread(entry: Entry, texts: &mut Texts, clock: &HostClock) -> Thread {
    let [tid, name, worker] = entry.fixed();
    let wait = |signal| ThreadWait {
        signal,
        since_ns: clock.ns(entry.live(thread::WAIT_SINCE)),
        until: Comparison::from_words(
            entry.live(thread::WAIT_CONDITION),
            entry.live(thread::WAIT_VALUE),
            u64::MAX,
        ),
    };
    Thread {
        tid,
        name: texts.get(name),
        is_runtime_worker: worker == 1,
        wait: nonzero(entry.live(thread::WAIT_SIGNAL)).map(wait),
    }
}

pub fn ranges(entries: &Entries, texts: &mut Texts) -> Table<Range> {
    let mut depths = Table::<u32>::default();
    entries.table(Kind::Range, |entry| {
        let [label, parent, process_wide] = entry.fixed();
        // Only an earlier range can be a parent, so there is no cycle.
        let above = depths
            .get(id(parent))
            .copied()
            .filter(|&depth| depth < MAX_RANGE_DEPTH);
        depths.push(entry.id, above.unwrap_or(0) + 1);
        Range {
            label: texts.get(label),
            parent: above.map_or(0, |_| id(parent)),
            process_wide: process_wide == 1,
        }
    })
}

pub fn modules(entries: &Entries, texts: &Texts) -> Vec<Module> {
    let mut paths = HashMap::<u64, Arc<Path>>::new();
    let modules = entries.of(Kind::Module).map(|entry| {
        let [path, load_bias, first, end, build_id] = entry.fixed();
        let convert = || Path::new(OsStr::from_bytes(&texts.raw(path))).into();
        Module {
            path: paths.entry(path).or_insert_with(convert).clone(),
            load_bias,
            addresses: first..end,
            build_id: texts.raw(build_id),
        }
    });
    modules.collect()
}

pub fn signal(entry: Entry) -> Signal {
    let ([handle], seen_ns) = (entry.fixed(), entry.live(signal::SEEN_NS));
    Signal {
        handle,
        value: nonzero(seen_ns).map(|_| entry.live(signal::VALUE) as i64),
        seen_ns,
        creator: id(entry.live(signal::CREATOR)),
        destroyed: entry.live(signal::DESTROYED) == 1,
    }
}

pub fn fault(entry: Entry, texts: &mut Texts) -> Fault {
    let [
        kind,
        ns,
        gpu,
        queue,
        address,
        reason,
        description,
        near,
        bytes,
        freed_ns,
    ] = entry.fixed();
    let known = [FaultKind::Memory, FaultKind::QueueError]
        .into_iter()
        .find(|&known| known as u64 == kind);
    Fault {
        kind: known.unwrap_or(FaultKind::HardwareException),
        ns,
        gpu: optional_gpu(gpu),
        queue: id(queue),
        address,
        reason,
        description: texts.get(description),
        nearest: nonzero(bytes).map(|bytes| Allocation {
            address: near,
            bytes,
            freed_ns: nonzero(freed_ns),
        }),
    }
}

pub fn note(entry: Entry, texts: &mut Texts) -> Note {
    use NoteKind::*;
    let [kind, ns, text] = entry.fixed();
    let known = [NotAttached, UntracedQueue, GatesOpened]
        .into_iter()
        .find(|&known| known as u64 == kind);
    Note {
        kind: known.unwrap_or(Warning),
        ns,
        text: texts.get(text),
    }
}
