//! Creating and destroying queues: each one that can be traced becomes an intercept queue.

use super::faults::ErrorTarget;
use super::{log_call, packets, traced};
use crate::queue::Sharing;
use crate::session::{Gpu, Session};
use crate::sys::runtime::{NEXT, call};
use crate::sys::{QueueRef, libraries};
use hsa_abi::functions::*;
use hsa_abi::table::ApiTable;
use hsa_abi::*;
use hsatap_trace::NoteKind;
use std::ffi::c_void;
use std::ptr;

pub fn install(table: &mut ApiTable) {
    table.replace(QUEUE_CREATE, queue_create::<false>);
    table.replace(INTERCEPT_CREATE, queue_create::<true>);
    table.replace(AMD_QUEUE_CREATE, amd_queue_create);
    table.replace(COUNTED_QUEUE_ACQUIRE, counted_queue_acquire);
    table.replace(QUEUE_DESTROY, queue_destroy);
    table.replace(SET_PROFILER_ENABLED, set_profiler_enabled);
}

/// The arguments that `hsa_queue_create` and the intercept queue's creation share.
#[derive(Clone, Copy)]
struct Request {
    agent: Agent,
    size: u32,
    kind: u32,
    errors: ErrorTarget,
    private_bytes: u32,
    group_bytes: u32,
}

type Create = unsafe extern "C" fn(
    Agent,
    u32,
    u32,
    QueueErrorCallback,
    *mut c_void,
    u32,
    u32,
    *mut *mut Queue,
) -> Status;

impl Request {
    /// The session and the GPU, if a queue like this can be traced.
    fn traceable(&self) -> Option<(&'static Session, &'static Gpu)> {
        traced(|session| {
            let gpu = session.gpu_of(self.agent)?;
            if self.kind == QUEUE_TYPE_COOPERATIVE {
                // The runtime shares one such queue, which an intercept queue would own and free.
                note_untraced(session, self.agent, "a cooperative queue");
                return None;
            }
            Some((session, gpu))
        })?
    }

    /// The runtime rounds small sizes up to 64, except that an intercept queue refuses 1 and 2.
    fn rounded(self) -> Self {
        match self.size {
            1 | 2 => Self { size: 4, ..self },
            _ => self,
        }
    }

    /// # Safety
    /// `function` must be one of the runtime's, and `queue` null or a place for the result.
    unsafe fn call(&self, function: Create, errors: ErrorTarget, queue: *mut *mut Queue) -> Status {
        let Self {
            agent,
            size,
            kind,
            private_bytes,
            group_bytes,
            ..
        } = *self;
        // SAFETY: as the caller promises.
        unsafe {
            function(
                agent,
                size,
                kind,
                errors.callback,
                errors.data as *mut c_void,
                private_bytes,
                group_bytes,
                queue,
            )
        }
    }

    /// Creates the queue with `function`, and traces it if that made an intercept queue.
    /// Otherwise the result is a queue that is not traced, or the runtime's error.
    fn create(
        &self,
        session: &'static Session,
        gpu: &'static Gpu,
        function: Create,
        sharing: Sharing,
    ) -> Result<(*mut Queue, bool), Status> {
        let mut queue = ptr::null_mut();
        // SAFETY: `function` is the runtime's, and `queue` a place for the result.
        match unsafe { self.call(function, self.errors.recorded(), &mut queue) } {
            SUCCESS => Ok((
                queue,
                traced(|_| trace(session, gpu, queue, self.kind, sharing)) == Some(true),
            )),
            error => Err(error),
        }
    }

    /// Creates a traced queue, in a way that does not blind a tool that was loaded before us.
    fn create_traced(
        &self,
        session: &'static Session,
        gpu: &'static Gpu,
    ) -> Result<*mut Queue, Status> {
        // SAFETY: both functions have been in every release since 5.2.
        let (ordinary, intercepting) =
            unsafe { (NEXT.get(QUEUE_CREATE), NEXT.get(INTERCEPT_CREATE)) };
        let runtime = traced(|session| libraries::module_at(session.runtime.address())).flatten();
        if runtime.is_some_and(|runtime| !runtime.contains(ordinary as usize)) {
            match self.create(session, gpu, ordinary, Sharing::BeforeTool)? {
                (queue, true) => return Ok(queue),
                // SAFETY: that tool only watches calls, and nobody else has seen this queue.
                (queue, false) => unsafe { call!(QUEUE_DESTROY(queue)) },
            };
        }
        self.create(session, gpu, intercepting, Sharing::Alone)
            .map(|(queue, _)| queue)
    }
}

/// Registers our handler on a new queue. That fails unless it is an intercept queue.
fn trace(
    session: &'static Session,
    gpu: &'static Gpu,
    queue: *mut Queue,
    kind: u32,
    sharing: Sharing,
) -> bool {
    // An earlier tool may have made it through the live table, and so through our own hook.
    if session.lanes.of(queue as u64).is_some() {
        return true;
    }
    // SAFETY: the runtime has just created the queue, and `queue_destroy` closes the lane.
    let view = unsafe { QueueRef::new(queue) };
    let lane = session.lanes.take(session, gpu, view.size());
    // SAFETY: as above; the handler expects a lane, and lanes are never freed.
    let registered = unsafe {
        call!(INTERCEPT_REGISTER(
            queue,
            packets::handler_for(lane),
            ptr::from_ref(lane).cast_mut().cast()
        )) == SUCCESS
    };
    if registered {
        session.lanes.open(lane, view, kind, sharing);
        // SAFETY: as above. HIP does this itself; other programs would get no stamps.
        unsafe { call!(SET_PROFILER_ENABLED(queue, 1)) };
    } else {
        session.lanes.put_back(lane);
    }
    registered
}

fn note_untraced(session: &Session, agent: Agent, what: &str) {
    if let Some(gpu) = session.gpu_of(agent) {
        let text = format!(
            "{what} on GPU {} cannot be intercepted, so its kernels are not in the trace",
            gpu.number
        );
        session.recorder.note(NoteKind::UntracedQueue, &text);
    }
}

/// # Safety
/// `place` must be valid for a write.
unsafe fn deliver(created: Result<*mut Queue, Status>, place: *mut *mut Queue) -> Status {
    // SAFETY: as the caller promises.
    created
        .map(|queue| unsafe { place.write(queue) })
        .err()
        .unwrap_or(SUCCESS)
}

/// The hook of `hsa_queue_create`, or with `BEHIND_TOOL` that of the intercept queue's creation: a
/// tool that was loaded after us creates the program's queues that way, without calling us.
unsafe extern "C" fn queue_create<const BEHIND_TOOL: bool>(
    agent: Agent,
    size: u32,
    kind: u32,
    callback: QueueErrorCallback,
    data: *mut c_void,
    private_bytes: u32,
    group_bytes: u32,
    queue: *mut *mut Queue,
) -> Status {
    if !BEHIND_TOOL {
        log_call(&"hook hsa_queue_create");
    }
    let errors = ErrorTarget {
        callback,
        data: data as usize,
    };
    let request = Request {
        agent,
        size,
        kind,
        errors,
        private_bytes,
        group_bytes,
    };
    // SAFETY: this hook has replaced that function, and the arguments are its caller's.
    unsafe {
        let next = NEXT.get(if BEHIND_TOOL {
            INTERCEPT_CREATE
        } else {
            QUEUE_CREATE
        });
        let Some((session, gpu)) = request.traceable().filter(|_| !queue.is_null()) else {
            return request.call(next, errors, queue);
        };
        let created = if BEHIND_TOOL {
            let created = request.create(session, gpu, next, Sharing::BehindTool);
            created.map(|(queue, _)| queue)
        } else {
            request.rounded().create_traced(session, gpu)
        };
        deliver(created, queue)
    }
}

/// Tries every descriptor and returns the first error, as the runtime does.
unsafe extern "C" fn amd_queue_create(
    agent: Agent,
    descriptors: *mut QueueDescriptor,
    count: u32,
) -> Status {
    // SAFETY: the arguments are the program's, so there are `count` descriptors.
    unsafe {
        if descriptors.is_null() || count == 0 || Session::current().is_none() {
            return call!(AMD_QUEUE_CREATE(agent, descriptors, count));
        }
        let descriptors = std::slice::from_raw_parts_mut(descriptors, count as usize);
        let statuses = descriptors
            .iter_mut()
            .map(|descriptor| create_described(agent, descriptor));
        statuses.fold(
            SUCCESS,
            |first, status| if first == SUCCESS { status } else { first },
        )
    }
}

/// # Safety
/// The descriptor's pointers must be valid, and the runtime must have `hsa_amd_queue_create`.
unsafe fn create_described(agent: Agent, descriptor: &mut QueueDescriptor) -> Status {
    let request = Request {
        agent,
        size: descriptor.ring_bytes / size_of::<Packet>() as u32,
        kind: descriptor.kind,
        errors: ErrorTarget {
            callback: descriptor.callback,
            data: descriptor.data as usize,
        },
        private_bytes: descriptor.private_bytes,
        group_bytes: u32::MAX,
    };
    let Some((session, gpu)) = descriptor
        .is_ordinary()
        .then(|| request.traceable())
        .flatten()
    else {
        // SAFETY: as the caller promises. The runtime judges what we do not understand.
        let status = unsafe { call!(AMD_QUEUE_CREATE(agent, descriptor, 1)) };
        if status == SUCCESS && !descriptor.is_ordinary() {
            traced(|session| {
                note_untraced(
                    session,
                    agent,
                    "a copy-engine queue, or one of an unknown kind,",
                )
            });
        }
        return status;
    };
    descriptor.queue = ptr::null_mut();
    // SAFETY: the queue is new, and the mask is the program's.
    unsafe {
        let configured = request.create_traced(session, gpu).and_then(|queue| {
            match configure(queue, descriptor) {
                SUCCESS | CU_MASK_REDUCED => Ok(queue),
                error => {
                    queue_destroy(queue);
                    Err(error)
                }
            }
        });
        deliver(configured, &mut descriptor.queue)
    }
}

/// # Safety
/// The queue must exist, and the descriptor's mask must be valid.
unsafe fn configure(queue: *mut Queue, descriptor: &QueueDescriptor) -> Status {
    // SAFETY: as the caller promises.
    unsafe {
        let status = match descriptor.priority {
            PRIORITY_NORMAL => SUCCESS,
            priority => call!(QUEUE_SET_PRIORITY(queue, priority)),
        };
        if status != SUCCESS || descriptor.cu_mask_bits == 0 {
            return status;
        }
        call!(QUEUE_CU_SET_MASK(
            queue,
            descriptor.cu_mask_bits,
            descriptor.cu_mask
        ))
    }
}

/// These queues are views of hardware queues that the runtime shares among its callers.
unsafe extern "C" fn counted_queue_acquire(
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
        traced(|session| note_untraced(session, agent, "a counted queue"));
    }
    status
}

unsafe extern "C" fn queue_destroy(queue: *mut Queue) -> Status {
    log_call(&"hook hsa_queue_destroy");
    let mut status = None;
    // SAFETY: the argument is the program's, and the queue is destroyed only once.
    let mut destroy = || *status.get_or_insert_with(|| unsafe { call!(QUEUE_DESTROY(queue)) });
    traced(|session| {
        session
            .lanes
            .of(queue as u64)
            .map(|lane| session.lanes.close(session, lane, &mut destroy))
    });
    destroy()
}

/// Without stamps a traced queue's packets could not be timed, nor even seen to end.
unsafe extern "C" fn set_profiler_enabled(queue: *mut Queue, enable: i32) -> Status {
    let is_traced = traced(|session| session.lanes.of(queue as u64))
        .flatten()
        .is_some();
    // SAFETY: the queue is the program's.
    unsafe {
        call!(SET_PROFILER_ENABLED(
            queue,
            if is_traced { 1 } else { enable }
        ))
    }
}
