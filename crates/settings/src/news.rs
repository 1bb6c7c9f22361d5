//! What a process tells the `hsatap run` above it, for the case that it finds no trace.

use std::ffi::OsStr;
use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::path::PathBuf;

/// The name of the socket that [`Listener`] reads. It is not for users to set.
pub const VARIABLE: &str = "LIBHSATAP_NEWS";
/// The most that is read of one message.
const MAX_BYTES: usize = 4096;

/// What a process says of its trace.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum News {
    /// Why there is none.
    NoTrace(String),
    /// Where it was created.
    Trace(PathBuf),
}

impl News {
    /// It never waits, and may be lost.
    pub fn tell(&self) {
        let message = match self {
            Self::NoTrace(reason) => [b"!", reason.as_bytes()].concat(),
            Self::Trace(path) => [b"=", path.as_os_str().as_bytes()].concat(),
        };
        let send = |name: &[u8]| {
            let socket = UnixDatagram::unbound()?;
            socket.set_nonblocking(true)?;
            socket.send_to_addr(&message, &SocketAddr::from_abstract_name(name)?)
        };
        if let Some(name) = std::env::var_os(VARIABLE) {
            let _ = send(name.as_bytes());
        }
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
    pub fn news(&self) -> impl Iterator<Item = News> {
        let mut buffer = [0; MAX_BYTES];
        std::iter::from_fn(move || {
            let length = self.socket.recv(&mut buffer).ok()?;
            Some(match buffer[..length].split_first()? {
                (b'=', path) => News::Trace(OsStr::from_bytes(path).into()),
                (_, reason) => News::NoTrace(String::from_utf8_lossy(reason).into()),
            })
        })
    }
}
