//! Creating and destroying queues: the program gets a proxy for each one that can be traced.

use super::common::{log_call, proxy_of, traced};
use super::faults::ErrorTarget;
use crate::failure::{Inside, guarded, has_failed, wait_for};
use crate::queue::{GpuServices, Proxy, ProxyBox};
use crate::session::Session;
use crate::sys::runtime::{NEXT, call};
use crate::sys::{OwnedLock, OwnedLockGuard};
use hsa_abi::functions::*;
use hsa_abi::table::ApiTable;
use hsa_abi::*;
use hsatap_trace::NoteKind;
use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;

pub fn install(table: &mut ApiTable) {
    table.replace(QUEUE_CREATE, create::<false>);
    table.replace(INTERCEPT_CREATE, create::<true>);
    table.replace(AMD_QUEUE_CREATE, create_described);
    table.replace(COUNTED_QUEUE_ACQUIRE, acquire_counted);
    table.replace(QUEUE_INACTIVATE, inactivate);
    table.replace(QUEUE_DESTROY, destroy);
}

/// The hook of `hsa_queue_create`, or with `FOR_TOOL` that of the intercept queue's creation: a
/// tool that was loaded after us creates the program's queues that way, without calling us.
unsafe extern "C" fn create<const FOR_TOOL: bool>(
    agent: Agent,
    size: u32,
    kind: u32,
    callback: QueueErrorCallback,
    data: *mut c_void,
    private_bytes: u32,
    group_bytes: u32,
    queue: *mut *mut Queue,
) -> Status {
    if !FOR_TOOL {
        log_call(&"hook hsa_queue_create");
    }
    let target = ErrorTarget { callback, data };
    let (services, _alone) = (traceable(agent, target), alone_if_cooperative(kind));
    let ErrorTarget { callback, data } = services.map_or(target, |_| target.recorded());
    // SAFETY: this hook has replaced that function, and the arguments are its caller's. On
    // success the result is a new queue, or the cooperative one.
    unsafe {
        let next = NEXT.get(if FOR_TOOL {
            INTERCEPT_CREATE
        } else {
            QUEUE_CREATE
        });
        let status = next(
            agent,
            size,
            kind,
            callback,
            data,
            private_bytes,
            group_bytes,
            queue,
        );
        if let Some(services) = services.filter(|_| status == SUCCESS) {
            *queue = wrap(services, *queue, kind);
        }
        status
    }
}

/// The runtime tries every descriptor, so some may have their queue although the call fails.
unsafe extern "C" fn create_described(
    agent: Agent,
    descriptors: *mut QueueDescriptor,
    count: u32,
) -> Status {
    // SAFETY: the arguments are the program's, so there are `count` descriptors.
    unsafe {
        if descriptors.is_null() || count == 0 {
            return call!(AMD_QUEUE_CREATE(agent, descriptors, count));
        }
        let descriptors = std::slice::from_raw_parts_mut(descriptors, count as usize);
        let mut first_error = SUCCESS;
        for descriptor in descriptors {
            let status = create_one_described(agent, descriptor);
            if first_error == SUCCESS {
                first_error = status;
            }
        }
        first_error
    }
}

/// # Safety
/// The descriptor's pointers must be valid, and the runtime must have `hsa_amd_queue_create`.
unsafe fn create_one_described(agent: Agent, descriptor: &mut QueueDescriptor) -> Status {
    let target = ErrorTarget {
        callback: descriptor.callback,
        data: descriptor.data,
    };
    let services = traceable(agent, target).filter(|_| descriptor.is_compute());
    let _alone = services.and_then(|_| alone_if_cooperative(descriptor.kind));
    let recorded = services.map_or(target, |_| target.recorded());
    (descriptor.callback, descriptor.data) = (recorded.callback, recorded.data);
    // SAFETY: as the caller promises.
    let status = unsafe { call!(AMD_QUEUE_CREATE(agent, descriptor, 1)) };
    (descriptor.callback, descriptor.data) = (target.callback, target.data);
    match services {
        Some(services) if status == SUCCESS => {
            let real = descriptor.queue;
            // SAFETY: it is a new queue, or the cooperative one.
            descriptor.queue = unsafe { wrap(services, real, descriptor.kind) };
            if descriptor.queue != real {
                // HIP reads these back, and the ring that it writes is ours.
                descriptor.flags &= !QueueDescriptor::IN_DEVICE_MEMORY;
            }
        }
        None if status == SUCCESS && !descriptor.is_compute() => {
            note_untraced(agent, "a copy-engine queue, or one of an unknown kind,");
        }
        _ => {}
    }
    status
}

/// The GPU's services, unless the queue is none of our business. A tool that was loaded before us
/// may pass our own request on through the live table, and so back to us.
fn traceable(agent: Agent, errors: ErrorTarget) -> Option<&'static GpuServices> {
    let session = Session::current().filter(|_| !errors.is_recorded())?;
    session.services_of(agent)
}

/// The runtime returns the same cooperative queue to all its users, and we must be its only
/// producer. So our count of them changes only together with the runtime's.
fn alone_if_cooperative(kind: u32) -> Option<OwnedLockGuard<'static, ()>> {
    static COOPERATIVE: OwnedLock<()> = OwnedLock::new(());
    Session::current().filter(|_| kind == QUEUE_TYPE_COOPERATIVE)?;
    wait_for(&COOPERATIVE, Inside::enter().as_ref())
}

/// The queue for the program: a proxy for `real`, or `real` itself if there can be none.
///
/// # Safety
/// `real` must be an AQL queue of that GPU which the runtime has just handed out.
unsafe fn wrap(services: &'static GpuServices, real: *mut Queue, kind: u32) -> *mut Queue {
    let (Some(session), Some(place)) = (Session::current(), NonNull::new(real)) else {
        return real;
    };
    let is_cooperative = kind == QUEUE_TYPE_COOPERATIVE;
    if is_cooperative {
        if let Some(queue) = session.queues.of_real(real as u64) {
            queue.add_user();
            return queue.handle() as *mut Queue;
        }
        if services.cooperative_is_untraced.load(Relaxed) {
            return real;
        }
    }
    // SAFETY: as the caller promises. `destroy` and the session's end see to the proxy.
    let opened = guarded(|inside| unsafe {
        // HIP does this itself; other programs would get no stamps.
        call!(SET_PROFILER_ENABLED(real, 1));
        let new_proxy = |owner| ProxyBox::new(place, session.runtime, services.gpu.agent, owner);
        let shape = ((*real).size.into(), kind);
        session.queues.open(services, shape, new_proxy, inside)
    });
    if let Some(queue) = opened.flatten() {
        return queue.handle() as *mut Queue;
    }
    services
        .cooperative_is_untraced
        .fetch_or(is_cooperative, Relaxed);
    traced(|session| {
        let text = format!(
            "no ring could be set up for a queue on GPU {}, so its kernels are not in the trace",
            services.gpu.number
        );
        match has_failed() {
            true => _ = session.recorder.note(NoteKind::UntracedQueue, &text),
            false => session.recorder.warn(NoteKind::UntracedQueue, &text),
        }
    });
    real
}

fn note_untraced(agent: Agent, what: &str) {
    traced(|session| {
        let gpu = session.gpus.of(agent)?.number;
        let text = format!(
            "{what} on GPU {gpu} cannot be intercepted, so its kernels are not in the trace"
        );
        Some(session.recorder.note(NoteKind::UntracedQueue, &text))
    });
}

/// Each call returns a new copy of the record of a queue that the runtime shares among its callers.
unsafe extern "C" fn acquire_counted(
    agent: Agent,
    kind: u32,
    priority: u32,
    callback: QueueErrorCallback,
    data: *mut c_void,
    flags: u64,
    queue: *mut *mut Queue,
) -> Status {
    // SAFETY: the arguments are the program's.
    let status = unsafe {
        call!(COUNTED_QUEUE_ACQUIRE(
            agent, kind, priority, callback, data, flags, queue
        ))
    };
    if status == SUCCESS {
        note_untraced(agent, "a counted queue");
    }
    status
}

unsafe extern "C" fn inactivate(queue: *mut Queue) -> Status {
    // SAFETY: the queue is the program's.
    unsafe {
        let proxy = proxy_of(queue);
        if let Some(proxy) = proxy {
            proxy.owner.stop(Inside::enter().as_ref());
        }
        call!(QUEUE_INACTIVATE(proxy.map_or(queue, Proxy::real)))
    }
}

unsafe extern "C" fn destroy(queue: *mut Queue) -> Status {
    log_call(&"hook hsa_queue_destroy");
    // SAFETY: the queue is the program's, which lets go of it with this call. After `detach` no
    // thread of ours reaches the real queue, and once that is destroyed no kernel reads the proxy.
    unsafe {
        let Some((owner, real)) = proxy_of(queue).map(|proxy| (proxy.owner, proxy.real())) else {
            return call!(QUEUE_DESTROY(queue));
        };
        let _alone = alone_if_cooperative((*queue).kind);
        if !owner.remove_user() {
            return call!(QUEUE_DESTROY(real));
        }
        let proxy = owner.detach(Inside::enter().as_ref());
        let status = call!(QUEUE_DESTROY(real));
        owner.forget_addresses();
        if let Some(proxy) = proxy {
            proxy.free();
            guarded(|inside| owner.close(inside));
        }
        status
    }
}
