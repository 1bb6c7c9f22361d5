//! Device memory without an address, which the virtual memory API maps wherever it is told to.
//!
//! The runtime allocates a buffer through `/dev/kfd`, exports it as a descriptor, imports that
//! into libdrm once for each GPU, and maps it there. Every step gives a handle of its own.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::CString;
use std::fs::{self, File};
use std::os::fd::{AsRawFd, RawFd};
use std::sync::{Arc, Weak};

use super::Errno;
use crate::engine::Machine;
use crate::memory::PAGE_BYTES;
use crate::os::{self, SharedPages};

/// The high bits of the `mmap` offsets that stand for buffers. The handle follows the page offset.
const OFFSET_TAG: u64 = 0x50f8 << 48;

pub struct Buffer {
    /// In a file, so that the host can map them as well.
    pages: SharedPages,
    pub gpu_id: u32,
    pub flags: u32,
}

impl Buffer {
    /// The file's name describes the buffer, since only the file reaches another process.
    fn new(bytes: u64, gpu_id: u32, flags: u32) -> Option<Self> {
        let name = CString::new(format!("softgpu-buffer {gpu_id} {flags}")).ok()?;
        let pages = SharedPages::new(&name, bytes.next_multiple_of(PAGE_BYTES)).ok()?;
        Some(Self {
            pages,
            gpu_id,
            flags,
        })
    }

    fn behind(fd: RawFd) -> Option<Self> {
        let path = format!("/proc/self/fd/{fd}");
        let name = fs::read_link(&path).ok()?;
        let mut words = name
            .to_str()?
            .strip_prefix("/memfd:softgpu-buffer ")?
            .split(' ');
        let (gpu_id, flags) = (words.next()?.parse().ok()?, words.next()?.parse().ok()?);
        let file = File::options().read(true).write(true).open(path).ok()?;
        let pages = SharedPages::of(file).ok()?;
        Some(Self {
            pages,
            gpu_id,
            flags,
        })
    }

    pub fn bytes(&self) -> u64 {
        self.pages.bytes()
    }
}

/// A buffer at a GPU address. The GPUs share their addresses, so it stays until the last leaves.
struct Placement {
    buffer: Arc<Buffer>,
    handles: BTreeSet<u32>,
}

#[derive(Default)]
pub struct Buffers {
    handles: BTreeMap<u32, Arc<Buffer>>,
    handles_made: u32,
    by_inode: BTreeMap<u64, Weak<Buffer>>,
    placements: BTreeMap<u64, Placement>,
}

/// The `mmap` offset through which the host reaches the buffer with this handle.
pub fn host_offset(handle: u32) -> u64 {
    OFFSET_TAG | (u64::from(handle) * PAGE_BYTES)
}

/// The reverse of [`host_offset`].
pub fn handle_at_offset(offset: u64) -> Option<u32> {
    u32::try_from((offset ^ OFFSET_TAG) / PAGE_BYTES).ok()
}

impl Buffers {
    pub fn create(&mut self, bytes: u64, gpu_id: u32, flags: u32) -> Result<u32, Errno> {
        let buffer = Buffer::new(bytes, gpu_id, flags).ok_or(libc::ENOMEM)?;
        let buffer = self.remember(buffer)?;
        Ok(self.add_handle(buffer))
    }

    fn remember(&mut self, buffer: Buffer) -> Result<Arc<Buffer>, Errno> {
        let inode = os::inode(buffer.pages.file().as_raw_fd()).ok_or(libc::EBADF)?;
        let buffer = Arc::new(buffer);
        self.by_inode.retain(|_, buffer| buffer.strong_count() > 0);
        self.by_inode.insert(inode, Arc::downgrade(&buffer));
        Ok(buffer)
    }

    /// A new handle. None is zero, which libdrm's users take for no buffer.
    pub fn add_handle(&mut self, buffer: Arc<Buffer>) -> u32 {
        self.handles_made += 1;
        self.handles.insert(self.handles_made, buffer);
        self.handles_made
    }

    /// Drops a handle with its mappings. The buffer lives while it has another.
    pub fn close(&mut self, handle: u32, machine: &mut Machine) {
        self.handles.remove(&handle);
        self.placements.retain(|&address, placement| {
            placement.handles.remove(&handle);
            if placement.handles.is_empty() {
                machine.free(address);
            }
            !placement.handles.is_empty()
        });
    }

    /// A new descriptor for the buffer's memory.
    pub fn export(&self, handle: u32) -> Result<File, Errno> {
        let buffer = self.handles.get(&handle).ok_or(libc::EINVAL)?;
        buffer.pages.file().try_clone().map_err(|_| libc::EMFILE)
    }

    /// The buffer that this process or another exported as `fd`.
    pub fn exported_as(&mut self, fd: RawFd) -> Result<Arc<Buffer>, Errno> {
        match os::inode(fd).and_then(|inode| self.by_inode.get(&inode)?.upgrade()) {
            Some(known) => Ok(known),
            None => self.remember(Buffer::behind(fd).ok_or(libc::EINVAL)?),
        }
    }

    /// Shows `bytes` of a buffer, from `offset` on, at a GPU address.
    pub fn map(
        &mut self,
        handle: u32,
        address: u64,
        (offset, bytes): (u64, u64),
        machine: &mut Machine,
    ) -> Result<(), Errno> {
        let buffer = self.handles.get(&handle).ok_or(libc::EINVAL)?;
        let fits = offset
            .checked_add(bytes)
            .is_some_and(|end| end <= buffer.bytes())
            && address.checked_add(bytes).is_some();
        if !fits || bytes == 0 || !(address | offset | bytes).is_multiple_of(PAGE_BYTES) {
            return Err(libc::EINVAL);
        }
        let host = buffer.pages.address() + offset;
        // SAFETY: these are whole pages of the buffer. The placement below keeps it alive, and is
        // only dropped once its address has been freed or mapped anew.
        unsafe { machine.hardware.memory.map(address, bytes, host) };
        let earlier = self.placements.remove(&address);
        let mut handles = earlier
            .filter(|earlier| Arc::ptr_eq(&earlier.buffer, buffer))
            .map_or_else(BTreeSet::new, |earlier| earlier.handles);
        handles.insert(handle);
        let buffer = Arc::clone(buffer);
        self.placements
            .insert(address, Placement { buffer, handles });
        Ok(())
    }

    pub fn unmap(&mut self, handle: u32, address: u64, machine: &mut Machine) -> Result<(), Errno> {
        let placement = self.placements.get_mut(&address).ok_or(libc::ENOENT)?;
        if !placement.handles.remove(&handle) {
            return Err(libc::ENOENT);
        }
        if placement.handles.is_empty() {
            machine.free(address);
            self.placements.remove(&address);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::Ordering::Relaxed;

    use super::*;
    use crate::config::Config;
    use crate::memory::Fault;

    const HERE: u64 = 0x10_0000;
    const THERE: u64 = 0x20_0000;
    const WHOLE: (u64, u64) = (0, 2 * PAGE_BYTES);

    /// A buffer of two pages, and two handles for it: its first, and an imported one.
    fn one_buffer() -> (Buffers, Machine, [u32; 2]) {
        let mut buffers = Buffers::default();
        let created = buffers.create(2 * PAGE_BYTES, 0, 0).unwrap();
        let file = buffers.export(created).unwrap();
        let buffer = buffers.exported_as(file.as_raw_fd()).unwrap();
        let imported = buffers.add_handle(buffer);
        let machine = Machine::new(&Config::parse(|_| None, 0).unwrap());
        (buffers, machine, [created, imported])
    }

    #[test]
    fn contents_follow_the_buffer_and_the_old_address_faults() {
        let (mut buffers, mut machine, [created, imported]) = one_buffer();
        buffers.map(created, HERE, WHOLE, &mut machine).unwrap();
        machine
            .hardware
            .memory
            .store(HERE + PAGE_BYTES, 4, 7)
            .unwrap();
        buffers.close(created, &mut machine);
        let second_page = (PAGE_BYTES, PAGE_BYTES);
        buffers
            .map(imported, THERE, second_page, &mut machine)
            .unwrap();
        assert_eq!(machine.hardware.memory.load(THERE, 4), Ok(7));
        assert_eq!(machine.hardware.memory.load(HERE, 4), Err(Fault(HERE)));
    }

    #[test]
    fn an_address_stays_until_every_gpu_has_unmapped_it() {
        let (mut buffers, mut machine, handles) = one_buffer();
        for handle in handles {
            buffers.map(handle, HERE, WHOLE, &mut machine).unwrap();
        }
        let loads = handles.map(|handle| {
            buffers.unmap(handle, HERE, &mut machine).unwrap();
            machine.hardware.memory.load(HERE, 4)
        });
        assert_eq!(loads, [Ok(0), Err(Fault(HERE))]);
    }

    #[test]
    fn only_whole_pages_of_the_buffer_can_be_mapped() {
        let (mut buffers, mut machine, [handle, _]) = one_buffer();
        for part in [(PAGE_BYTES, 2 * PAGE_BYTES), (8, PAGE_BYTES), (0, 0)] {
            assert_eq!(
                buffers.map(handle, HERE, part, &mut machine),
                Err(libc::EINVAL)
            );
        }
    }

    #[test]
    fn a_buffer_goes_with_its_last_handle() {
        let (mut buffers, mut machine, handles) = one_buffer();
        let buffer = Arc::downgrade(&buffers.handles[&handles[0]]);
        buffers.map(handles[0], HERE, WHOLE, &mut machine).unwrap();
        let alive = handles.map(|handle| {
            buffers.close(handle, &mut machine);
            buffer.strong_count() > 0
        });
        assert_eq!(alive, [true, false]);
    }

    #[test]
    fn another_process_can_import_a_buffer_but_no_other_file() {
        let (mut ours, mut theirs) = (Buffers::default(), Buffers::default());
        let handle = ours.create(PAGE_BYTES, 3, 5).unwrap();
        let file = ours.export(handle).unwrap();
        let buffer = theirs.exported_as(file.as_raw_fd()).unwrap();
        assert_eq!(
            (buffer.bytes(), buffer.gpu_id, buffer.flags),
            (PAGE_BYTES, 3, 5)
        );
        ours.handles[&handle].pages.words()[0].store(7, Relaxed);
        assert_eq!(buffer.pages.words()[0].load(Relaxed), 7);

        let other = SharedPages::new(c"other", PAGE_BYTES).unwrap();
        assert!(theirs.exported_as(other.file().as_raw_fd()).is_err());
    }

    #[test]
    fn ordinary_file_offsets_name_no_buffer() {
        assert_eq!(handle_at_offset(host_offset(9)), Some(9));
        assert_eq!(handle_at_offset(9 * PAGE_BYTES), None);
        assert_eq!(handle_at_offset(crate::driver::BACKED_OFFSET), None);
    }
}
