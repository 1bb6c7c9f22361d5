//! The requests made on `/dev/kfd`.

use std::os::fd::{IntoRawFd, RawFd};
use std::time::Duration;

use super::events::Awaited;
use super::{Args, BACKED_OFFSET, Device, Errno, REGISTERS_OFFSET, events, topology};
use crate::engine::{self, QueueKind, Ring};
use crate::memory::{LDS_APERTURE, PAGE_BYTES, PRIVATE_APERTURE};
use crate::os::boottime_ns;

const GET_VERSION: u8 = 0x01;
const CREATE_QUEUE: u8 = 0x02;
const DESTROY_QUEUE: u8 = 0x03;
const SET_MEMORY_POLICY: u8 = 0x04;
const GET_CLOCK_COUNTERS: u8 = 0x05;
const UPDATE_QUEUE: u8 = 0x07;
const CREATE_EVENT: u8 = 0x08;
const DESTROY_EVENT: u8 = 0x09;
const SET_EVENT: u8 = 0x0a;
const RESET_EVENT: u8 = 0x0b;
const WAIT_EVENTS: u8 = 0x0c;
const SET_SCRATCH_BACKING: u8 = 0x11;
const GET_TILE_CONFIG: u8 = 0x12;
const SET_TRAP_HANDLER: u8 = 0x13;
const GET_APERTURES: u8 = 0x14;
const ACQUIRE_VM: u8 = 0x15;
const ALLOCATE_MEMORY: u8 = 0x16;
const FREE_MEMORY: u8 = 0x17;
const MAP_MEMORY: u8 = 0x18;
const UNMAP_MEMORY: u8 = 0x19;
const SET_CU_MASK: u8 = 0x1a;
const DESCRIBE_BUFFER: u8 = 0x1c;
const IMPORT_BUFFER: u8 = 0x1d;
const ALLOCATE_WAVE_SYNC: u8 = 0x1e;
const SET_XNACK_MODE: u8 = 0x21;
const AVAILABLE_MEMORY: u8 = 0x23;
const EXPORT_BUFFER: u8 = 0x24;

/// Marks the handle of a buffer. That of any other allocation is its address.
const BUFFER_HANDLE: u64 = 1 << 63;

type Outcome = Result<(), Errno>;

/// Serves the request with the low byte `number`.
pub fn ioctl(device: &'static Device, number: u8, mut args: Args) -> Outcome {
    match number {
        GET_VERSION => {
            // The runtime offers the virtual memory API from 1.15.
            args.set_u32(0, 1);
            args.set_u32(4, 15);
        }
        CREATE_QUEUE => create_queue(device, args)?,
        DESTROY_QUEUE => destroy_queue(device, args.u32(0)),
        UPDATE_QUEUE => update_queue(device, &args),
        SET_CU_MASK => set_cu_mask(device, &args),
        ALLOCATE_WAVE_SYNC => allocate_wave_sync(device, args)?,
        GET_CLOCK_COUNTERS => clock_counters(device, args),
        CREATE_EVENT => create_event(device, args)?,
        DESTROY_EVENT => device.events.destroy(args.u32(0)),
        SET_EVENT => device.events.set(args.u32(0)),
        RESET_EVENT => device.events.reset(args.u32(0)),
        WAIT_EVENTS => wait_events(device, args)?,
        GET_APERTURES => apertures(device, args),
        ALLOCATE_MEMORY => allocate(device, args)?,
        FREE_MEMORY => free(device, args.u64(0)),
        EXPORT_BUFFER => export_buffer(device, args)?,
        DESCRIBE_BUFFER => describe_buffer(device, args)?,
        IMPORT_BUFFER => import_buffer(device, args)?,
        // An allocation is visible to every GPU from the start: report success on all.
        MAP_MEMORY | UNMAP_MEMORY => args.set_u32(20, args.u32(16)),
        AVAILABLE_MEMORY => args.set_u64(0, topology::VRAM_BYTES),
        // No tile modes of either kind.
        GET_TILE_CONFIG => args.set_u64(16, 0),
        SET_XNACK_MODE if args.u32(0) as i32 > 0 => return Err(libc::EPERM),
        SET_XNACK_MODE => args.set_u32(0, 0),
        SET_MEMORY_POLICY | SET_SCRATCH_BACKING | SET_TRAP_HANDLER | ACQUIRE_VM => {}
        _ => return Err(libc::EINVAL),
    }
    Ok(())
}

fn create_queue(device: &'static Device, mut args: Args) -> Outcome {
    let kind = match args.u32(40) {
        2 => QueueKind::Aql,
        1 | 3 | 4 => QueueKind::Sdma,
        _ => return Err(libc::EINVAL),
    };
    let (gpu, bytes) = (device.gpu_index(args.u32(36))?, u64::from(args.u32(32)));
    if !bytes.is_power_of_two() || bytes < engine::PACKET_BYTES {
        return Err(libc::EINVAL);
    }
    let mut machine = device.machine.lock();
    let slot = device
        .doorbells
        .iter()
        .position(|doorbell| !machine.listens_to(doorbell));
    let slot = slot.ok_or(libc::ENOMEM)?;
    let ring = Ring {
        id: machine.new_queue_id(),
        gpu,
        base: args.u64(0),
        bytes,
        write_pointer: args.u64(8),
        read_pointer: args.u64(16),
        doorbell: &device.doorbells[slot],
    };
    machine
        .add_queue(device, kind, ring)
        .map_err(|_| libc::ENOMEM)?;
    if kind == QueueKind::Aql {
        let (id, size, priority) = (ring.id, bytes / engine::PACKET_BYTES, args.u32(48));
        device.log.line(
            "queue",
            format_args!(r#""gpu":{gpu},"queue":{id},"size":{size},"priority":{priority}"#),
        );
    }
    args.set_u64(24, slot as u64 * 8);
    args.set_u32(52, ring.id);
    Ok(())
}

fn destroy_queue(device: &Device, id: u32) {
    if device.machine.lock().remove_queue(id) == Some(QueueKind::Aql) {
        device.log.line("destroy", format_args!(r#""queue":{id}"#));
    }
}

fn update_queue(device: &Device, args: &Args) {
    let (id, percentage, priority) = (args.u32(8), args.u32(16) & 0xff, args.u32(20));
    device.log.line(
        "update",
        format_args!(r#""queue":{id},"priority":{priority}"#),
    );
    device.machine.lock().pause_queue(id, percentage == 0);
}

fn set_cu_mask(device: &Device, args: &Args) {
    let (id, words) = (args.u32(0), args.u32(4).div_ceil(32) as usize);
    let mask: serde_json::Value = args
        .array(8, words, 4)
        .iter()
        .map(|word| word.u32(0))
        .collect();
    device
        .log
        .line("cu_mask", format_args!(r#""queue":{id},"mask":{mask}"#));
}

fn allocate_wave_sync(device: &Device, mut args: Args) -> Outcome {
    let id = args.u32(0);
    if !device.machine.lock().make_cooperative(id) {
        return Err(libc::EINVAL);
    }
    device
        .log
        .line("cooperative", format_args!(r#""queue":{id}"#));
    // The queue gets all the barriers, so its first is number 0.
    args.set_u32(8, 0);
    Ok(())
}

fn clock_counters(device: &Device, mut args: Args) {
    let ns = boottime_ns();
    // The CPU's node has no counter of its own.
    let gpu = device.gpu_index(args.u32(32));
    args.set_u64(0, gpu.map_or(0, |gpu| device.clock(gpu).tick_at(ns)));
    args.set_u64(8, ns);
    args.set_u64(
        16,
        ns.wrapping_sub_signed(device.config.clock_offset_s * 1_000_000_000),
    );
    args.set_u64(24, 1_000_000_000);
}

fn create_event(device: &Device, mut args: Args) -> Outcome {
    let kind = args.u32(12);
    let id = device.events.create(kind, args.u32(16) != 0, &device.log)?;
    // Any page offset but zero makes the runtime give the signal a mailbox.
    args.set_u64(
        0,
        if kind == events::SIGNAL {
            BACKED_OFFSET
        } else {
            0
        },
    );
    for trigger_id_and_slot in [8, 24, 28] {
        args.set_u32(trigger_id_and_slot, id);
    }
    Ok(())
}

fn wait_events(device: &Device, mut args: Args) -> Outcome {
    let entries = args.array(0, args.u32(8) as usize, 48);
    let awaited = entries.iter().map(|entry| Awaited {
        id: entry.u32(40),
        last_age: entry.u64(0),
    });
    let mut awaited: Vec<_> = awaited.collect();
    // "For ever" is 49 days, after which the runtime asks again.
    let timeout = Duration::from_millis(args.u32(16).into());
    let fired = device
        .events
        .wait(&mut awaited, args.u32(12) != 0, timeout)?;
    args.set_u32(20, u32::from(!fired));
    if !fired {
        return Ok(());
    }
    for (mut entry, Awaited { id, last_age }) in entries.into_iter().zip(awaited) {
        entry.set_u64(0, last_age);
        if let Some(fault) = device.events.take_fault(id) {
            // The reason is "page not present", and like hardware we name only the page.
            entry.set_u32(0, 1);
            entry.set_u64(16, fault.address & !(PAGE_BYTES - 1));
            entry.set_u32(24, fault.gpu_id);
        }
    }
    Ok(())
}

fn apertures(device: &Device, mut args: Args) {
    const SPAN: u64 = u32::MAX as u64;
    // With the host's whole range on offer, the runtime takes its addresses from plain `mmap`.
    let ranges = [
        (LDS_APERTURE, LDS_APERTURE + SPAN),
        (PRIVATE_APERTURE, PRIVATE_APERTURE + SPAN),
        (0x10000, (1 << 47) - 1),
    ];
    let count = device.config.gpus.min(args.u32(8) as usize);
    for (gpu, mut entry) in args.array(0, count, 56).into_iter().enumerate() {
        for (index, (base, limit)) in ranges.into_iter().enumerate() {
            entry.set_u64(16 * index, base);
            entry.set_u64(16 * index + 8, limit);
        }
        entry.set_u32(48, topology::gpu_id(gpu));
    }
    args.set_u32(8, device.config.gpus as u32);
}

fn allocate(device: &Device, mut args: Args) -> Outcome {
    const VRAM: u32 = 1 << 0;
    const USER_POINTER: u32 = 1 << 2;
    const REGISTERS: u32 = 1 << 4;
    let (address, bytes, flags) = (args.u64(0), args.u64(8), args.u32(36));
    if bytes == 0 {
        return Err(libc::EINVAL);
    }
    if flags & VRAM != 0 && bytes > topology::VRAM_BYTES {
        return Err(libc::ENOMEM);
    }
    if address == 0 {
        let handle = device.buffers.lock().create(bytes, args.u32(32), flags)?;
        args.set_u64(16, BUFFER_HANDLE | u64::from(handle));
        return Ok(());
    }
    args.map_allocation(
        &mut device.machine.lock().hardware.memory,
        flags & USER_POINTER != 0,
    )?;
    // The address is unique among live allocations, so it serves as the handle.
    args.set_u64(16, address);
    args.set_u64(
        24,
        if flags & REGISTERS != 0 {
            REGISTERS_OFFSET
        } else {
            BACKED_OFFSET
        },
    );
    Ok(())
}

fn free(device: &Device, handle: u64) {
    match handle & BUFFER_HANDLE {
        0 => device.machine.lock().free(handle),
        _ => device.close_buffer(handle as u32),
    }
}

fn export_buffer(device: &Device, mut args: Args) -> Outcome {
    let handle = args.u64(0);
    // An ordinary allocation has no file behind it.
    if handle & BUFFER_HANDLE == 0 {
        return Err(libc::EINVAL);
    }
    let file = device.buffers.lock().export(handle as u32)?;
    args.set_u32(12, file.into_raw_fd() as u32);
    Ok(())
}

fn describe_buffer(device: &Device, mut args: Args) -> Outcome {
    let buffer = device.buffers.lock().exported_as(args.u32(28) as RawFd)?;
    args.set_u64(0, buffer.bytes());
    // It has no metadata.
    args.set_u32(16, 0);
    args.set_u32(20, buffer.gpu_id);
    args.set_u32(24, buffer.flags);
    Ok(())
}

fn import_buffer(device: &Device, mut args: Args) -> Outcome {
    // Only IPC and graphics import at an address.
    if args.u64(0) != 0 {
        return Err(libc::EINVAL);
    }
    let mut buffers = device.buffers.lock();
    let buffer = buffers.exported_as(args.u32(20) as RawFd)?;
    args.set_u64(8, BUFFER_HANDLE | u64::from(buffers.add_handle(buffer)));
    Ok(())
}
