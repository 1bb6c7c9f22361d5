//! What a process tells the `hsatap run` above it, for the case that it leaves no trace.

use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

/// The name of the socket that [`Listener`] reads. It is not for users to set.
pub const VARIABLE: &str = "LIBHSATAP_NEWS";
/// The most that is read of one message.
const MAX_BYTES: usize = 4096;

/// Tells why this process's trace is missing, should it be. It never waits, and may be lost.
pub fn tell(reason: &str) {
    let send = |name: &[u8]| {
        let socket = UnixDatagram::unbound()?;
        socket.set_nonblocking(true)?;
        socket.send_to_addr(reason.as_bytes(), &SocketAddr::from_abstract_name(name)?)
    };
    if let Some(name) = std::env::var_os(VARIABLE) {
        let _ = send(name.as_bytes());
    }
}

/// Keeps the first few messages until they are asked for.
pub struct Listener {
    socket: UnixDatagram,
    /// The value for [`VARIABLE`].
    pub name: String,
}

impl Listener {
    /// Listens under a name that no file system holds.
    pub fn new() -> io::Result<Self> {
        let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
        let name = format!("hsatap-{}-{}", std::process::id(), now.as_nanos());
        let socket = UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(&name)?)?;
        socket.set_nonblocking(true)?;
        Ok(Self { socket, name })
    }

    /// What has been told so far, in order.
    pub fn reasons(&self) -> impl Iterator<Item = String> {
        let mut buffer = [0; MAX_BYTES];
        std::iter::from_fn(move || {
            let length = self.socket.recv(&mut buffer).ok()?;
            Some(String::from_utf8_lossy(&buffer[..length]).into_owned())
        })
    }
}
