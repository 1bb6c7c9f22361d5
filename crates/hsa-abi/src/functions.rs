//! The API table's functions that hsatap calls or wraps, each with its slot and its type.
//!
//! Slots of the AMD table are numbered as from ROCm 5.6; [`crate::table`] maps them to older ones.

use crate::table::{Function, Table};
use crate::types::*;
use std::ffi::{c_char, c_void};

type Pointer = *mut c_void;

macro_rules! functions {
    ($($table:ident $slot:literal $name:ident($($argument:ty),*) $(-> $result:ty)?;)*) => {$(
        pub const $name: Function<unsafe extern "C" fn($($argument),*) $(-> $result)?> =
            Function::new(Table::$table, $slot);
    )*};
}

functions! {
    Core 0 INIT() -> Status;
    Core 1 SHUT_DOWN() -> Status;
    Core 5 ITERATE_AGENTS(unsafe extern "C" fn(Agent, Pointer) -> Status, Pointer) -> Status;
    Core 6 AGENT_GET_INFO(Agent, u32, Pointer) -> Status;
    Core 7 QUEUE_CREATE(Agent, u32, u32, QueueErrorCallback, Pointer, u32, u32, *mut *mut Queue) -> Status;
    Core 9 QUEUE_DESTROY(*mut Queue) -> Status;
    Core 10 QUEUE_INACTIVATE(*mut Queue) -> Status;
    Core 11 LOAD_READ_INDEX_SCACQUIRE(*const Queue) -> u64;
    Core 12 LOAD_READ_INDEX_RELAXED(*const Queue) -> u64;
    Core 13 LOAD_WRITE_INDEX_SCACQUIRE(*const Queue) -> u64;
    Core 14 LOAD_WRITE_INDEX_RELAXED(*const Queue) -> u64;
    Core 15 STORE_WRITE_INDEX_RELAXED(*const Queue, u64);
    Core 16 STORE_WRITE_INDEX_SCRELEASE(*const Queue, u64);
    Core 17 CAS_WRITE_INDEX_SCACQ_SCREL(*const Queue, u64, u64) -> u64;
    Core 18 CAS_WRITE_INDEX_SCACQUIRE(*const Queue, u64, u64) -> u64;
    Core 19 CAS_WRITE_INDEX_RELAXED(*const Queue, u64, u64) -> u64;
    Core 20 CAS_WRITE_INDEX_SCRELEASE(*const Queue, u64, u64) -> u64;
    Core 21 ADD_WRITE_INDEX_SCACQ_SCREL(*const Queue, u64) -> u64;
    Core 22 ADD_WRITE_INDEX_SCACQUIRE(*const Queue, u64) -> u64;
    Core 23 ADD_WRITE_INDEX_RELAXED(*const Queue, u64) -> u64;
    Core 24 ADD_WRITE_INDEX_SCRELEASE(*const Queue, u64) -> u64;
    Core 25 STORE_READ_INDEX_RELAXED(*const Queue, u64);
    Core 26 STORE_READ_INDEX_SCRELEASE(*const Queue, u64);
    Core 27 ITERATE_REGIONS(Agent, unsafe extern "C" fn(Region, Pointer) -> Status, Pointer) -> Status;
    Core 28 REGION_GET_INFO(Region, u32, Pointer) -> Status;
    Core 33 MEMORY_ALLOCATE(Region, usize, *mut Pointer) -> Status;
    Core 34 MEMORY_FREE(Pointer) -> Status;
    Core 35 MEMORY_COPY(Pointer, Pointer, usize) -> Status;
    Core 37 SIGNAL_CREATE(i64, u32, *const Agent, *mut SignalHandle) -> Status;
    Core 38 SIGNAL_DESTROY(SignalHandle) -> Status;
    Core 41 SIGNAL_STORE_RELAXED(SignalHandle, i64);
    Core 42 SIGNAL_STORE_SCRELEASE(SignalHandle, i64);
    Core 43 SIGNAL_WAIT_RELAXED(SignalHandle, u32, i64, u64, u32) -> i64;
    Core 44 SIGNAL_WAIT_SCACQUIRE(SignalHandle, u32, i64, u64, u32) -> i64;
    Core 84 EXECUTABLE_DESTROY(Executable) -> Status;
    Core 86 EXECUTABLE_FREEZE(Executable, *const c_char) -> Status;
    Core 93 SYMBOL_GET_INFO(Symbol, u32, Pointer) -> Status;
    Core 94 ITERATE_SYMBOLS(Executable, unsafe extern "C" fn(Executable, Symbol, Pointer) -> Status, Pointer) -> Status;
    Core 95 STATUS_STRING(Status, *mut *const c_char) -> Status;
    Core 98 GET_MAJOR_EXTENSION_TABLE(u16, u16, usize, Pointer) -> Status;
    Core 102 SIGNAL_SILENT_STORE_RELAXED(SignalHandle, i64);
    Core 103 SIGNAL_SILENT_STORE_SCRELEASE(SignalHandle, i64);

    Amd 2 SET_PROFILER_ENABLED(*mut Queue, i32) -> Status;
    Amd 3 ASYNC_COPY_ENABLE(bool) -> Status;
    Amd 5 GET_ASYNC_COPY_TIME(SignalHandle, *mut [u64; 2]) -> Status;
    Amd 6 CONVERT_TICK(Agent, u64, *mut u64) -> Status;
    Amd 9 SIGNAL_WAIT_ANY(u32, *const SignalHandle, *const u32, *const i64, u64, u32, *mut i64) -> u32;
    Amd 10 QUEUE_CU_SET_MASK(*const Queue, u32, *const u32) -> Status;
    Amd 13 MEMORY_POOL_ALLOCATE(u64, usize, u32, *mut Pointer) -> Status;
    Amd 14 MEMORY_POOL_FREE(Pointer) -> Status;
    Amd 15 ASYNC_COPY(Pointer, Agent, Pointer, Agent, usize, u32, *const SignalHandle, SignalHandle) -> Status;
    Amd 16 ASYNC_COPY_ON_ENGINE(Pointer, Agent, Pointer, Agent, usize, u32, *const SignalHandle, SignalHandle, u32, bool) -> Status;
    Amd 22 MEMORY_LOCK(Pointer, usize, *mut Agent, i32, *mut Pointer) -> Status;
    Amd 23 MEMORY_UNLOCK(Pointer) -> Status;
    Amd 25 INTEROP_MAP_BUFFER(u32, *mut Agent, i32, u32, *mut usize, *mut Pointer, *mut usize, *mut Pointer) -> Status;
    Amd 26 INTEROP_UNMAP_BUFFER(Pointer) -> Status;
    Amd 28 POINTER_INFO(Pointer, *mut PointerInfo, Pointer, Pointer, Pointer) -> Status;
    Amd 31 IPC_MEMORY_ATTACH(Pointer, usize, u32, *const Agent, *mut Pointer) -> Status;
    Amd 32 IPC_MEMORY_DETACH(Pointer) -> Status;
    Amd 33 AMD_SIGNAL_CREATE(i64, u32, *const Agent, u64, *mut SignalHandle) -> Status;
    Amd 35 IPC_SIGNAL_ATTACH(Pointer, *mut SignalHandle) -> Status;
    Amd 36 REGISTER_SYSTEM_EVENT_HANDLER(EventHandler, Pointer) -> Status;
    Amd 37 INTERCEPT_CREATE(Agent, u32, u32, QueueErrorCallback, Pointer, u32, u32, *mut *mut Queue) -> Status;
    Amd 38 INTERCEPT_REGISTER(*mut Queue, Pointer, Pointer) -> Status;
    Amd 39 QUEUE_SET_PRIORITY(*mut Queue, u32) -> Status;
    Amd 40 ASYNC_COPY_RECT(Pointer, Pointer, Pointer, Pointer, *const [u32; 3], Agent, u32, u32, *const SignalHandle, SignalHandle) -> Status;
    Amd 42 MEMORY_LOCK_TO_POOL(Pointer, usize, *mut Agent, i32, u64, u32, *mut Pointer) -> Status;
    Amd 46 SVM_ATTRIBUTES_SET(Pointer, usize, Pointer, usize) -> Status;
    Amd 52 QUEUE_CU_GET_MASK(*const Queue, u32, *mut u32) -> Status;
    Amd 59 VMEM_MAP(Pointer, usize, usize, u64, u64) -> Status;
    Amd 60 VMEM_UNMAP(Pointer, usize) -> Status;
    Amd 68 QUEUE_GET_INFO(*mut Queue, u32, Pointer) -> Status;
    Amd 71 SIGNAL_WAIT_ALL(u32, *const SignalHandle, *const u32, *const i64, u64, u32, *mut i64) -> u32;
    Amd 76 COUNTED_QUEUE_ACQUIRE(Agent, u32, u32, QueueErrorCallback, Pointer, u64, *mut *mut Queue) -> Status;
    Amd 77 COUNTED_QUEUE_RELEASE(*mut Queue) -> Status;
    Amd 78 ASYNC_BATCH_COPY(*const CopyOperation, u32, u32, *const SignalHandle) -> Status;
    Amd 86 AMD_QUEUE_CREATE(Agent, *mut QueueDescriptor, u32) -> Status;
    Amd 87 QUEUE_SIGNAL_SEMAPHORE(*mut Queue, u64, u64) -> Status;
    Amd 88 QUEUE_WAIT_SEMAPHORE(*mut Queue, u64, u64) -> Status;
    Amd 92 AMD_SIGNAL_CREATE_V2(*mut SignalDescriptor, u32) -> Status;
}
