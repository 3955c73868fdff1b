//! The numbered backends, which become a list of servers.

use super::settings::{Given, Settings};
use crate::import::Job;
use crate::import::draft::{Item, Place, Table, Value};
use crate::import::report::{Fault, Report};
use crate::native::is_name;
use crate::{Flags, Server};

pub(super) struct Node {
    /// More than one if several have its address.
    pub(super) ids: Vec<usize>,
    pub(super) place: Place,
    pub(super) name: Option<String>,
    pub(super) weight: f64,
    pub(super) allows_failover: bool,
    is_always_primary: bool,
    address: String,
    data_directory: Given<String>,
}

/// Which of a server's keys have an effect.
#[derive(Clone, Copy)]
pub(super) struct Uses {
    pub(super) weights: bool,
    pub(super) commands: bool,
    /// A lost standby stays out.
    pub(super) detaches: bool,
    pub(super) roles: bool,
}

/// Those that pgpool-II would use, in the order of their numbers.
pub(super) fn read(settings: &Settings, job: &mut Job<'_>) -> Vec<Node> {
    let mut nodes = Vec::<Node>::new();
    for id in settings.nodes_with("backend_port") {
        let Some(mut node) = Node::read(id, settings, job) else { continue };
        node.name.take_if(|name| nodes.iter().any(|other| other.name.as_ref() == Some(name)));
        node.is_always_primary &= !nodes.iter().any(|other| other.is_always_primary);
        match nodes.iter_mut().find(|known| known.address == node.address) {
            Some(known) => {
                known.ids.push(id);
                known.weight += node.weight;
                known.is_always_primary |= node.is_always_primary;
            }
            None => nodes.push(node),
        }
    }
    for id in settings.nodes_with("backend_hostname") {
        let host = settings.of_node(id).text("backend_hostname");
        let message = format!("pgpool-II leaves node {id} out, as it has no `backend_port{id}`");
        match settings.of_node(id).place("backend_port") {
            Some(_) => {}
            None if nodes.is_empty() => host.error(&mut job.report, Fault::new(message)),
            None => host.notice(&mut job.report, &format!("{message}, and so does Stillwell")),
        }
    }
    nodes
}

pub(super) fn list(nodes: &[Node], uses: Uses) -> Item {
    let weights = whole_weights(&nodes.iter().map(|node| node.weight).collect::<Vec<_>>());
    let items = nodes.iter().zip(weights).enumerate();
    let items = items.map(|(place, (node, weight))| node.item(place, weight, uses));
    Item { value: Value::List(items.collect()), place: nodes.first().map(|it| it.place.clone()) }
}

/// `host` may be the directory of a socket.
pub(super) fn address(host: &str, port: u32) -> String {
    if host.starts_with('/') || host.starts_with("unix:") {
        format!("{}/.s.PGSQL.{port}", host.trim_end_matches('/'))
    } else if host.parse::<std::net::Ipv6Addr>().is_ok() {
        format!("[{host}]:{port}")
    } else {
        format!("{}:{port}", host.to_ascii_lowercase())
    }
}

pub(super) fn default_socket_directory(flags: &Flags) -> String {
    flags.default_socket_directory.as_ref().map_or("/tmp".into(), |it| it.display().to_string())
}

impl Node {
    fn read(id: usize, settings: &Settings, job: &mut Job<'_>) -> Option<Self> {
        let scope = settings.of_node(id);
        let (host, port) = (scope.text("backend_hostname"), scope.count("backend_port"));
        let hosts = [host.value, settings.text("backend_socket_dir").value];
        let named = hosts.iter().map(|host| host.trim()).find(|host| !host.is_empty());
        let usual = default_socket_directory(job.flags);
        let flags = flags(&scope.text("backend_flag"), &mut job.report);
        Some(Self {
            ids: vec![id],
            place: host.place.unwrap_or(port.place?),
            name: Some(scope.text("backend_application_name").value).filter(|name| is_name(name)),
            weight: scope.number("backend_weight").value,
            allows_failover: flags.allows_failover,
            is_always_primary: flags.is_always_primary,
            address: address(named.unwrap_or(&usual), port.value),
            data_directory: scope.text("backend_data_directory"),
        })
    }

    fn item(&self, place: usize, weight: u32, uses: Uses) -> Item {
        let mut table = Table::new();
        if let Some(name) = &self.name {
            table.imply("name", name);
        }
        if self.ids[0] != place {
            table.imply("id", self.ids[0] as u32);
        }
        if uses.roles && self.is_always_primary {
            table.imply("always_primary", true);
        }
        if uses.weights && weight != 1 {
            table.imply("weight", weight);
        }
        if uses.commands && !self.data_directory.value.is_empty() {
            self.data_directory.clone().put(&mut table, "data_directory");
        }
        if (uses.commands || uses.detaches) && !self.allows_failover {
            table.imply("failover", false);
        }
        let value = if table.entries.is_empty() {
            Value::from(&self.address)
        } else {
            let mut whole = Table::new().with("address", &self.address);
            whole.entries.append(&mut table.entries);
            whole.into()
        };
        Item { value, place: Some(self.place.clone()) }
    }
}

struct NodeFlags {
    allows_failover: bool,
    is_always_primary: bool,
}

fn flags(flags: &Given<String>, report: &mut Report) -> NodeFlags {
    let words = || flags.value.split('|').map(str::trim).filter(|word| !word.is_empty());
    for word in words() {
        match word {
            "DISALLOW_TO_FAILOVER" if words().any(|other| other == "ALLOW_TO_FAILOVER") => {
                flags.error(report, Fault::new("a node can't both allow and disallow failover"));
            }
            "ALLOW_TO_FAILOVER" | "DISALLOW_TO_FAILOVER" | "ALWAYS_PRIMARY" | "ALWAYS_MASTER" => {}
            _ => {
                let help = "write `ALLOW_TO_FAILOVER`, `DISALLOW_TO_FAILOVER` or `ALWAYS_PRIMARY`";
                flags.error(report, Fault::new("unknown `backend_flag`").help(help));
            }
        }
    }
    NodeFlags {
        allows_failover: !words().any(|word| word == "DISALLOW_TO_FAILOVER"),
        is_always_primary: words().any(|word| word.starts_with("ALWAYS_")),
    }
}

/// Whole numbers stay as they are. Others become the smallest that keep their proportions, or
/// else come near them.
fn whole_weights(weights: &[f64]) -> Vec<u32> {
    let (most, heaviest) =
        (f64::from(Server::MAX_WEIGHT), weights.iter().copied().fold(0., f64::max));
    let fits = |factor: &f64| {
        let is_whole = |it: f64| it == 0. || it > 0.5 && (it - it.round()).abs() < 1e-6;
        heaviest * factor < most + 0.5 && weights.iter().all(|weight| is_whole(weight * factor))
    };
    let factors = (1..=Server::MAX_WEIGHT).map(|top| f64::from(top) / heaviest);
    let factor = [1.].into_iter().chain(factors).find(fits).unwrap_or(most / heaviest);
    let whole = |&weight: &f64| ((weight * factor).round() as u32).max(u32::from(weight > 0.));
    weights.iter().map(|weight| whole(weight).min(Server::MAX_WEIGHT)).collect()
}
