//! What lines are written to. Any of this may block, so only a spool's own thread calls it.

use std::fs::{self, File};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpStream, ToSocketAddrs, UdpSocket};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::os::unix::net::{UnixDatagram, UnixStream};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fmt, io};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{FileType, Mode, OFlags, fstat, open};
use rustix::io::Errno;
use stillwell_config::Address;
use stillwell_config::log::{Destination, Output, Sink};

/// A pipe mixes no write of up to this size with another process's.
const PIPE_BUF: usize = 4096;
/// Below what UDP can carry.
const LONGEST_DATAGRAM: usize = 60_000;
/// How long a write waits for room, before its thread looks whether it has been told anything.
const WAIT_FOR_ROOM: Timespec = Timespec { tv_sec: 1, tv_nsec: 0 };

const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);

/// Logs with the same place share a spool.
#[derive(Clone, PartialEq)]
pub(super) enum Place {
    Stderr,
    Stdout,
    File(PathBuf),
    Syslog(Address),
    /// A syslog daemon that need not be there. Its lines end in a line feed, even in datagrams.
    Collector {
        address: Address,
        is_stream: bool,
    },
}

impl Place {
    pub(super) fn of(output: &Output) -> Self {
        match &output.destination {
            Destination::Stderr => Self::Stderr,
            Destination::Stdout => Self::Stdout,
            Destination::File(path) => Self::File(path.clone()),
            Destination::Syslog => Self::Syslog(output.syslog_address.clone()),
        }
    }

    pub(super) fn of_sink(Sink { destination, syslog_address, syslog_stream, .. }: &Sink) -> Self {
        match destination {
            Destination::Syslog => {
                Self::Collector { address: syslog_address.clone(), is_stream: *syslog_stream }
            }
            _ => Self::of(&Output { destination: destination.clone(), ..Output::default() }),
        }
    }

    /// Fails with [`io::ErrorKind::WouldBlock`] for a FIFO that nobody reads yet.
    pub(super) fn open(&self) -> io::Result<Device> {
        match self {
            Self::Stderr => Device::stream(io::stderr()),
            Self::Stdout => Device::stream(io::stdout()),
            Self::File(path) => Device::stream(append_to(path)?),
            Self::Collector { address, is_stream: true } => Device::connect(address),
            Self::Collector { address, .. } => Self::Syslog(address.clone()).open(),
            Self::Syslog(Address::Unix(path)) => {
                let socket = UnixDatagram::unbound()?;
                socket.connect(path)?;
                socket.set_nonblocking(true)?;
                Ok(Device::Local(socket))
            }
            Self::Syslog(Address::Ip(address)) => Device::remote(*address),
            Self::Syslog(Address::Host { name, port }) => {
                let address = (&**name, *port).to_socket_addrs()?.next();
                Device::remote(address.ok_or(io::ErrorKind::NotFound)?)
            }
        }
    }

    /// Whether opening it again would give the same.
    pub(super) fn is_still(&self, device: &Device) -> bool {
        match (self, device) {
            (Self::File(path), Device::Stream { descriptor, .. }) => {
                let both = rustix::fs::stat(path).and_then(|it| Ok((it, fstat(descriptor)?)));
                both.is_ok_and(|(named, held)| {
                    (named.st_dev, named.st_ino) == (held.st_dev, held.st_ino)
                })
            }
            (place, _) => !matches!(place, Self::Syslog(_) | Self::Collector { .. }),
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stderr => formatter.write_str("stderr"),
            Self::Stdout => formatter.write_str("stdout"),
            Self::File(path) => path.display().fmt(formatter),
            Self::Syslog(address) | Self::Collector { address, .. } => {
                write!(formatter, "syslog at {address}")
            }
        }
    }
}

/// If this fails, so does opening the file, which is reported.
pub(super) fn make_directory(output: &Output) {
    if let (true, Destination::File(path)) = (output.create_directory, &output.destination) {
        let _ = path.parent().map(fs::create_dir_all);
    }
}

fn append_to(path: &Path) -> io::Result<File> {
    let flags = OFlags::WRONLY | OFlags::APPEND | OFlags::CREATE | OFlags::NONBLOCK;
    match open(path, flags | OFlags::CLOEXEC | OFlags::NOCTTY, Mode::from_raw_mode(0o640)) {
        Err(Errno::NXIO) if fs::metadata(path)?.file_type().is_fifo() => {
            Err(io::Error::new(io::ErrorKind::WouldBlock, "nobody reads it"))
        }
        opened => Ok(opened?.into()),
    }
}

pub(super) enum Device {
    Stream {
        descriptor: Box<dyn AsFd>,
        /// The most that one write adds without another process's bytes coming between.
        atom: usize,
    },
    Connection(Box<dyn AsFd>),
    Local(UnixDatagram),
    /// Not connected, so that a receiver that is away causes no errors.
    Remote(UdpSocket, SocketAddr),
}

impl Device {
    fn stream(descriptor: impl AsFd + 'static) -> io::Result<Self> {
        let is_file = FileType::from_raw_mode(fstat(&descriptor)?.st_mode).is_file();
        let atom = if is_file { usize::MAX } else { PIPE_BUF };
        Ok(Self::Stream { descriptor: Box::new(descriptor), atom })
    }

    fn connect(address: &Address) -> io::Result<Self> {
        let candidates = match address {
            Address::Unix(path) => {
                let socket = UnixStream::connect(path)?;
                socket.set_nonblocking(true)?;
                return Ok(Self::Connection(Box::new(socket)));
            }
            Address::Ip(address) => vec![*address],
            Address::Host { name, port } => (&**name, *port).to_socket_addrs()?.collect(),
        };
        let dial = |it: &SocketAddr| TcpStream::connect_timeout(it, CONNECT_TIMEOUT);
        let none = Err(io::ErrorKind::NotFound.into());
        let socket = candidates.iter().fold(none, |socket, it| socket.or_else(|_| dial(it)))?;
        socket.set_nonblocking(true)?;
        Ok(Self::Connection(Box::new(socket)))
    }

    fn remote(address: SocketAddr) -> io::Result<Self> {
        let socket = match address {
            SocketAddr::V4(_) => UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0)),
            SocketAddr::V6(_) => UdpSocket::bind((Ipv6Addr::UNSPECIFIED, 0)),
        };
        Ok(Self::Remote(socket?, address))
    }

    /// Writes the first of `lines`, and tells how many bytes those had: 0 if there was no room.
    pub(super) fn write(&self, lines: &[u8], place: &Place) -> io::Result<usize> {
        let is_end = |byte: &u8| *byte == b'\n';
        let first = lines.iter().position(is_end).map_or(lines.len(), |end| end + 1);
        let end = first.saturating_sub(usize::from(matches!(place, Place::Syslog(_))));
        let datagram = &lines[..end.min(LONGEST_DATAGRAM)];
        let (written, descriptor) = match self {
            Self::Stream { descriptor, atom } => {
                let last = lines[..lines.len().min(*atom)].iter().rposition(is_end);
                let whole = &lines[..last.map_or(first, |end| end + 1)];
                (rustix::io::write(descriptor, whole).map_err(Into::into), descriptor.as_fd())
            }
            // A write to a daemon that has gone would succeed, and be lost.
            Self::Connection(socket) if rustix::io::read(socket, &mut [0; 512]) == Ok(0) => {
                return Err(io::ErrorKind::BrokenPipe.into());
            }
            Self::Connection(socket) => {
                (rustix::io::write(socket, lines).map_err(Into::into), socket.as_fd())
            }
            Self::Local(socket) => (socket.send(datagram).map(|_| first), socket.as_fd()),
            Self::Remote(socket, to) => {
                (socket.send_to(datagram, to).map(|_| first), socket.as_fd())
            }
        };
        written.or_else(|error| match error.kind() {
            io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted => {
                let _ = poll(&mut [PollFd::new(&descriptor, PollFlags::OUT)], Some(&WAIT_FOR_ROOM));
                Ok(0)
            }
            _ => Err(error),
        })
    }
}
