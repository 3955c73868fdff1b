//! Listening sockets.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt, lchown};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use rustix::io::{Errno, FdFlags};
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketType, sockopt};
use stillwell_config::{Address, TcpOptions};

use crate::kernel_queue::{self, KernelQueue};
use crate::{Owner, options};

/// One listening socket. Dropping a Unix listener removes its file, if that is its own.
#[derive(Debug)]
pub struct Listener {
    socket: OwnedFd,
    address: Address,
    /// Tells our socket file from one that a later process has put in its place.
    inode: Option<u64>,
    owns_file: AtomicBool,
}

/// How an address is listened on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Binding {
    /// `None` is the kernel's limit.
    pub backlog: Option<u32>,
    pub tcp: TcpOptions,
    /// Whether `[::]` leaves IPv4 alone.
    pub v6_only: bool,
    /// Whether other processes may listen on the same TCP address.
    pub reuse_port: bool,
    /// Whether the address may be one that this host lacks.
    pub free_bind: bool,
    /// Whether a Unix socket's path is taken even from a process that listens there.
    pub takes_path: bool,
    /// The permissions of a Unix socket's file.
    pub mode: u32,
    pub owner: Owner,
}

impl Default for Binding {
    /// A Unix socket is as open as a loopback port: the directory's permissions decide who may connect.
    fn default() -> Self {
        Self {
            backlog: None,
            tcp: TcpOptions::default(),
            v6_only: false,
            reuse_port: false,
            free_bind: false,
            takes_path: false,
            mode: 0o777,
            owner: Owner::default(),
        }
    }
}

impl Binding {
    fn backlog(&self) -> i32 {
        self.backlog.and_then(|backlog| i32::try_from(backlog).ok()).unwrap_or(i32::MAX)
    }
}

impl Listener {
    /// Listens on `address`: with one socket, or for a host name one per address that this host has.
    ///
    /// It may overlap the addresses of the sockets that are `leaving`, which the caller then closes.
    pub fn bind(address: &Address, binding: &Binding, leaving: &[&Self]) -> io::Result<Vec<Self>> {
        let bind_tcp = |address: SocketAddr| {
            let rivals = leaving.iter().filter(|it| it.address.port() == Some(address.port()));
            let is_unshared = |it: &&&Self| sockopt::socket_reuseport(&it.socket) != Ok(true);
            let unshared: Vec<_> = rivals.clone().filter(is_unshared).collect();
            let share = |is_on| {
                unshared.iter().try_for_each(|it| sockopt::set_socket_reuseport(&it.socket, is_on))
            };
            share(true)?;
            let bound = Self::bind_tcp(address, binding, rivals.clone().next().is_some());
            share(false)?;
            bound
        };
        match address {
            Address::Ip(address) => Ok(vec![bind_tcp(*address)?]),
            Address::Host { name, port } => Self::bind_host(name, *port, bind_tcp),
            Address::Unix(path) => Ok(vec![Self::bind_unix(path, binding)?]),
        }
    }

    /// Takes on a socket that another process has made. Its file is not its own until [`Self::own_file`].
    pub fn adopt(socket: OwnedFd) -> io::Result<Self> {
        if !sockopt::socket_acceptconn(&socket)?
            || sockopt::socket_type(&socket)? != SocketType::STREAM
        {
            return Err(io::Error::other("it is not a listening stream socket"));
        }
        rustix::io::ioctl_fionbio(&socket, true)?;
        rustix::io::fcntl_setfd(&socket, FdFlags::CLOEXEC)?;
        let name = net::getsockname(&socket)?;
        let (address, inode) = if name.address_family() == AddressFamily::UNIX {
            let name = SocketAddrUnix::try_from(name)?;
            let path = name.path_bytes().map(<[u8]>::to_vec);
            #[cfg(target_os = "linux")]
            let path = path.or_else(|| Some([b"\0", name.abstract_name()?].concat()));
            let path = path.ok_or_else(|| io::Error::other("it has no path"))?;
            let path = PathBuf::from(OsStr::from_bytes(&path));
            let inode = fs::symlink_metadata(&path).ok().map(|file| file.ino());
            (Address::Unix(path), inode)
        } else {
            (Address::Ip(name.try_into()?), None)
        };
        Ok(Self { socket, address, inode, owns_file: false.into() })
    }

    /// Gives a socket that is listening all of `binding` but `v6_only`.
    pub fn tune(&self, binding: &Binding) -> io::Result<()> {
        match &self.address {
            Address::Unix(path) if self.owns_file() => {
                let (file, Owner { user, group }) = (fs::metadata(path)?, binding.owner);
                if user.is_some_and(|it| it != file.uid())
                    || group.is_some_and(|it| it != file.gid())
                {
                    lchown(path, user, group)?;
                }
                if file.permissions().mode() & 0o777 != binding.mode {
                    fs::set_permissions(path, Permissions::from_mode(binding.mode))?;
                }
            }
            Address::Unix(_) => {}
            _ => {
                options::reset_tcp(&self.socket, &binding.tcp)?;
                sockopt::set_socket_reuseport(&self.socket, binding.reuse_port)?;
            }
        }
        Ok(net::listen(&self.socket, binding.backlog())?)
    }

    pub fn owns_file(&self) -> bool {
        self.owns_file.load(Ordering::Relaxed)
    }

    pub fn own_file(&self, is_own: bool) {
        self.owns_file.store(is_own && self.address.abstract_name().is_none(), Ordering::Relaxed);
    }

    fn bind_host(
        name: &str,
        mut port: u16,
        bind: impl Fn(SocketAddr) -> io::Result<Self>,
    ) -> io::Result<Vec<Self>> {
        let mut addresses: Vec<_> =
            (name, port).to_socket_addrs()?.map(|address| address.ip()).collect();
        addresses.sort_unstable();
        addresses.dedup();
        let (mut listeners, mut missing) = (Vec::new(), Errno::ADDRNOTAVAIL);
        for ip in addresses {
            match bind(SocketAddr::new(ip, port)) {
                Ok(listener) => {
                    // Where the kernel chose the port, the name's other addresses get the same.
                    if let Address::Ip(bound) = listener.address {
                        port = bound.port();
                    }
                    listeners.push(listener);
                }
                // `localhost` often names `::1` on a host without IPv6.
                Err(error) => match Errno::from_io_error(&error) {
                    Some(errno @ (Errno::ADDRNOTAVAIL | Errno::AFNOSUPPORT)) => missing = errno,
                    _ => return Err(error),
                },
            }
        }
        if listeners.is_empty() { Err(missing.into()) } else { Ok(listeners) }
    }

    fn bind_tcp(address: SocketAddr, binding: &Binding, overlaps: bool) -> io::Result<Self> {
        let socket = options::tcp_socket(address, &binding.tcp)?;
        sockopt::set_socket_reuseaddr(&socket, true)?;
        sockopt::set_socket_reuseport(&socket, overlaps || binding.reuse_port)?;
        if address.is_ipv6() {
            sockopt::set_ipv6_v6only(&socket, binding.v6_only)?;
        }
        if binding.free_bind {
            options::set_free_bind(&socket)?;
        }
        net::bind(&socket, &address)?;
        net::listen(&socket, binding.backlog())?;
        sockopt::set_socket_reuseport(&socket, binding.reuse_port)?;
        let address = Address::Ip(net::getsockname(&socket)?.try_into()?);
        Ok(Self { socket, address, inode: None, owns_file: false.into() })
    }

    fn bind_unix(path: &Path, binding: &Binding) -> io::Result<Self> {
        let (socket, name) = (options::socket(AddressFamily::UNIX)?, options::unix_name(path)?);
        if let Ok(file) = fs::symlink_metadata(path) {
            if !file.file_type().is_socket() {
                return Err(io::Error::new(
                    io::ErrorKind::AlreadyExists,
                    "a file that is not a socket is in the way",
                ));
            }
            // Only a socket that nobody listens on is left over from a crash.
            if binding.takes_path
                || net::connect(options::socket(AddressFamily::UNIX)?, &name)
                    == Err(Errno::CONNREFUSED)
            {
                fs::remove_file(path)?;
            }
        }
        net::bind(&socket, &name)?;
        let address = Address::Unix(path.to_owned());
        let has_file = address.abstract_name().is_none();
        let inode = has_file.then(|| fs::symlink_metadata(path)).transpose()?.map(|it| it.ino());
        let listener = Self { socket, address, inode, owns_file: has_file.into() };
        // Nobody can connect before it listens, which is after it has its permissions.
        listener.tune(binding)?;
        Ok(listener)
    }

    /// The bound address, with the port that the kernel chose if 0 was asked for.
    pub fn address(&self) -> &Address {
        &self.address
    }

    /// The clients that the kernel holds for us; `None` where it doesn't tell.
    pub fn kernel_queue(&self) -> Option<KernelQueue> {
        match self.address {
            Address::Unix(_) => kernel_queue::of_unix(self.as_fd()),
            _ => kernel_queue::of_tcp(self.as_fd()),
        }
        .ok()
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if let Address::Unix(path) = &self.address
            && self.owns_file()
            && fs::symlink_metadata(path).is_ok_and(|file| Some(file.ino()) == self.inode)
        {
            let _ = fs::remove_file(path);
        }
    }
}
