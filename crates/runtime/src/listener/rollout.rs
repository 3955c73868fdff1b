//! Moving from one configuration's listeners to the next's.

use std::io;
use std::os::unix::fs::lchown;
use std::sync::Arc;

use rustix::io::Errno;
use stillwell_config::{Address, Config, Listening, SocketFile};
use stillwell_net::{Account, Binding, Listener, Owner};
use tokio::sync::oneshot;
use tracing::{info, warn};

use super::admission::Door;
use super::sockets::Socket;
use super::{Order, Purpose, Service, Stop, accept, cards};
use crate::runtime::lock;
use crate::{Runtime, StartError};

/// One address of a listener.
#[derive(Clone, Copy, Debug)]
pub struct Wanted<'a> {
    pub protocol: &'static str,
    pub listener: &'a str,
    pub address: &'a Address,
    pub binding: Binding,
    /// Names the owner that `binding` is to have.
    pub file: Option<&'a SocketFile>,
}

/// Has a socket for every address of a configuration. Dropping it at once has changed nothing.
pub struct Rollout<'r> {
    runtime: &'r Runtime,
    sockets: Vec<(Purpose, Binding, Arc<Listener>)>,
    doors: Vec<Arc<Door>>,
    /// Those that have another service than before.
    renewed: Vec<Arc<Door>>,
    /// The sockets on which accepting is to begin.
    opening: Vec<(Arc<Listener>, Arc<Door>, Stop)>,
}

impl<'a> Wanted<'a> {
    /// The addresses at which clients of any protocol connect.
    pub fn by(config: &'a Config) -> Vec<Self> {
        let postgres =
            config.postgres.listener.iter().map(|(name, it)| ("postgres", name, &it.listening));
        let http = config.http.listener.iter().map(|(name, it)| ("http", name, &it.listening));
        let tcp = config.tcp.listener.iter().map(|(name, it)| ("tcp", name, &it.listening));
        let is_ipv6 = |address: &Address| matches!(address, Address::Ip(it) if it.is_ipv6());
        let each = |(protocol, listener, config): (_, &'a String, &'a Listening)| {
            config.addresses.iter().map(move |address| {
                let (backlog, tcp, v6_only) = (
                    config.backlog,
                    config.tcp,
                    is_ipv6(address) && config.v6_only || has_ipv4_twin(address, config),
                );
                let binding = Binding {
                    backlog,
                    tcp,
                    v6_only,
                    reuse_port: config.reuse_port,
                    free_bind: config.free_bind,
                    mode: config.socket_file.mode,
                    ..Binding::default()
                };
                let file = matches!(address, Address::Unix(_)).then_some(&config.socket_file);
                Self { protocol, listener, address, binding, file }
            })
        };
        postgres.chain(http).chain(tcp).flat_map(each).collect()
    }

    fn purpose(&self) -> Purpose {
        Purpose {
            protocol: self.protocol.to_owned(),
            listener: self.listener.to_owned(),
            address: self.address.to_string(),
            v6_only: self.binding.v6_only,
        }
    }

    /// Of a listener on every interface or on loopback, on a host without IPv6.
    fn is_excused_by(&self, error: &io::Error) -> bool {
        self.binding.v6_only
            && matches!(self.address, Address::Ip(it) if it.ip().is_unspecified() || it.ip().is_loopback())
            && matches!(Errno::from_io_error(error), Some(Errno::AFNOSUPPORT | Errno::ADDRNOTAVAIL))
    }

    /// A socket with a fixed port may pass from one listener to another.
    fn is_met_by(&self, socket: &Socket) -> bool {
        let (own, bound) = (self.purpose(), socket.listener.address());
        match (&socket.purpose, self.address, bound) {
            (Some(other), ..) if self.address.port() == Some(0) => *other == own,
            (Some(other), ..) => {
                other.v6_only == own.v6_only
                    && (other.address == own.address || bound == self.address)
            }
            // systemd gives a bare port as `[::]`.
            (None, Address::Ip(asked), Address::Ip(bound)) if asked.ip().is_unspecified() => {
                bound.ip().is_unspecified() && bound.port() == asked.port() && !own.v6_only
            }
            (None, Address::Host { name, port }, Address::Ip(bound)) => {
                name == "localhost" && bound.ip().is_loopback() && bound.port() == *port
            }
            (None, ..) => bound == self.address,
        }
    }
}

impl Runtime {
    /// Finds or binds a socket for each of `wanted`. Nothing accepts on the new ones yet.
    pub fn roll_out(&self, wanted: &[Wanted<'_>]) -> Result<Rollout<'_>, StartError> {
        let listeners = lock(&self.listeners);
        let mut leaving: Vec<_> = listeners.sockets.iter().collect();
        let mut keep = |wanted: &Wanted<'_>| -> Vec<_> {
            let most = if matches!(wanted.address, Address::Host { .. }) { usize::MAX } else { 1 };
            let kept = leaving.extract_if(.., |socket| wanted.is_met_by(socket)).take(most);
            kept.map(|socket| Arc::clone(&socket.listener)).collect()
        };
        let kept: Vec<_> = wanted.iter().map(&mut keep).collect();
        let leaving: Vec<_> = leaving.into_iter().map(|socket| &*socket.listener).collect();
        let mut sockets = Vec::new();
        for (wanted, mut found) in wanted.iter().zip(kept) {
            let Wanted { protocol, listener, address, mut binding, file } = *wanted;
            let failure = |error| {
                let (listener, address) = (listener.to_owned(), address.clone());
                StartError::Bind { protocol, listener, address, error }
            };
            if let Some(SocketFile { user, group, .. }) = file {
                binding.owner = Owner::find(user.as_deref(), group.as_deref()).map_err(failure)?;
            }
            if found.is_empty() {
                match Listener::bind(address, &binding, &leaving) {
                    Ok(bound) => found.extend(bound.into_iter().map(Arc::new)),
                    Err(error) if wanted.is_excused_by(&error) => {
                        info!(%protocol, %listener, %address, "this host has no IPv6");
                    }
                    Err(error) => return Err(failure(error)),
                }
            }
            sockets.extend(found.into_iter().map(|socket| (wanted.purpose(), binding, socket)));
        }
        let (doors, renewed, opening) = Default::default();
        Ok(Rollout { runtime: self, sockets, doors, renewed, opening })
    }
}

impl<'r> Rollout<'r> {
    pub fn runtime(&self) -> &'r Runtime {
        self.runtime
    }

    /// Bounds the clients of all HTTP and TCP listeners together.
    pub fn limit_clients(&self, count: Option<u32>) {
        self.runtime.shared.seats.limit(count);
    }

    pub fn sockets(&self) -> impl Iterator<Item = &Listener> {
        self.sockets.iter().map(|(.., socket)| &**socket)
    }

    /// Gives it the socket files that this process has made, unless their listeners name an owner.
    pub fn give_files_to(&self, account: &Account) -> io::Result<()> {
        for (_, Binding { owner, .. }, socket) in self.sockets.iter().filter(|it| it.2.owns_file())
        {
            if let Address::Unix(path) = socket.address() {
                lchown(
                    path,
                    owner.user.or(Some(account.user)),
                    owner.group.or(Some(account.group)),
                )?;
            }
        }
        Ok(())
    }

    /// From now on, hands each client of a listener to `service`. If that is another than before,
    /// the clients that it has are told so.
    pub fn listen<S: Service>(
        &mut self,
        protocol: &'static str,
        name: &str,
        config: &Listening,
        service: Arc<S>,
    ) {
        let (runtime, is_same) =
            (self.runtime, |it: &&Arc<Door>| it.protocol == protocol && it.name == name);
        let known = {
            let listeners = lock(&runtime.listeners);
            let former: Vec<_> =
                listeners.former.iter().filter_map(std::sync::Weak::upgrade).collect();
            listeners.doors.iter().chain(&former).find(is_same).cloned()
        };
        let door = match known {
            Some(door) => {
                door.reopen();
                if door.renew(runtime.metrics(), config, service) {
                    self.renewed.push(Arc::clone(&door));
                }
                door
            }
            None => Door::new(runtime, protocol, name, config, service),
        };
        let mut opening = std::mem::take(&mut self.opening);
        self.serve(protocol, name, |socket, stop| opening.push((socket, Arc::clone(&door), stop)));
        self.opening = opening;
        warn_if_clipped(protocol, name, config.backlog);
        self.doors.push(door);
    }

    /// Calls `accept` for each socket of a listener that was not that listener's before.
    pub fn serve(
        &mut self,
        protocol: &str,
        name: &str,
        mut accept: impl FnMut(Arc<Listener>, Stop),
    ) {
        let is_own = |it: &&(Purpose, _, _)| it.0.protocol == protocol && it.0.listener == name;
        for (purpose, binding, listener) in self.sockets.iter().filter(is_own) {
            let address = listener.address();
            if let Err(error) = listener.tune(binding) {
                warn!(%protocol, listener = %name, %address, %error, "cannot set a socket's options");
            }
            let sockets = &mut lock(&self.runtime.listeners).sockets;
            let before = sockets.extract_if(.., |it| Arc::ptr_eq(&it.listener, listener)).last();
            let kept = before.filter(|it| it.is_of(protocol, name)).and_then(|it| it.accepting);
            let accepting = kept.or_else(|| {
                let (accepting, stop) = oneshot::channel();
                accept(Arc::clone(listener), Stop(stop));
                info!(%protocol, listener = %name, %address, "listening");
                Some(accepting)
            });
            sockets.push(Socket {
                listener: Arc::clone(listener),
                purpose: Some(purpose.clone()),
                accepting,
            });
        }
    }

    /// Begins to accept on the new sockets, closes those that are no longer wanted, and orders the
    /// clients of listeners that have gone to leave. The future is ready when every client has been told.
    pub fn finish(self) -> impl Future<Output = ()> + use<> {
        let Self { runtime, sockets, doors, renewed, opening } = self;
        let workers = &runtime.shared.workers;
        for (turn, (socket, door, stop)) in opening.into_iter().enumerate() {
            workers.spawn(turn % workers.len(), || accept::run(socket, door, stop));
        }
        let mut listeners = lock(&runtime.listeners);
        listeners.sockets.retain(|Socket { listener, purpose, .. }| {
            let (is_wanted, address) =
                (sockets.iter().any(|(.., it)| Arc::ptr_eq(it, listener)), listener.address());
            match purpose {
                _ if is_wanted => {}
                Some(_) => info!(%address, "closing a socket that no listener has any more"),
                None => {
                    warn!(%address, "closing an inherited socket, whose address no listener has")
                }
            }
            is_wanted
        });
        let mut gone = std::mem::replace(&mut listeners.doors, doors);
        gone.retain(|door| !listeners.doors.iter().any(|kept| Arc::ptr_eq(kept, door)));
        gone.iter().for_each(|door| door.close());
        listeners.former.retain(|door| door.upgrade().is_some_and(|door| door.is_closed()));
        listeners.former.extend(gone.iter().map(Arc::downgrade));
        let told = workers.on_each(move || {
            cards::order(&renewed, Order::Renew);
            cards::order(&gone, Order::Leave);
        });
        async { drop(told.await) }
    }
}

/// `[::]` takes IPv4 clients too, unless the listener has an IPv4 address with the same port.
fn has_ipv4_twin(address: &Address, config: &Listening) -> bool {
    let Address::Ip(address) = address else { return false };
    let is_twin = |other: &Address| matches!(other, Address::Ip(other) if other.is_ipv4() && other.port() == address.port());
    address.is_ipv6() && config.addresses.iter().any(is_twin)
}

fn warn_if_clipped(protocol: &str, listener: &str, backlog: Option<u32>) {
    if let (Some(backlog), Some(limit)) = (backlog, stillwell_net::backlog_limit())
        && backlog > limit
    {
        warn!(
            %protocol,
            %listener,
            "the kernel clips backlog {backlog} to {limit}; raise it with `sysctl -w net.core.somaxconn={backlog}`"
        );
    }
}
