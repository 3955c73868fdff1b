//! The `stats` lines of a proxy.

use super::Shared;
use crate::import::draft::{self, Item, Place, Table, Value};
use crate::import::haproxy::dispatch::Statement;
use crate::import::haproxy::proxy::Proxy;
use crate::import::haproxy::{Context, rules, values};
use crate::import::report::Fault;

const USUAL_URI: &str = "/haproxy?stats";
const USUAL_REALM: &str = "HAProxy Statistics";

#[derive(Clone)]
pub(in crate::import::haproxy) struct Page {
    /// A proxy's first `stats` line does away with all those of `defaults`.
    pub(super) is_inherited: bool,
    /// Of its first line.
    pub(in crate::import::haproxy) place: Place,
    /// Those of a rule's `stats` and `basic_auth`, apart from the following.
    keys: Table,
    login: Table,
    /// `.` is the proxy itself.
    scope: Vec<String>,
    title: Vec<String>,
}

pub(super) fn read(
    proxy: &mut Proxy,
    it: &Statement<'_>,
    context: &mut Context<'_, '_>,
) -> Result<(), Fault> {
    let own = proxy.observing.page.take().filter(|page| !page.is_inherited);
    let description = proxy.description.clone();
    let page = proxy.observing.page.insert(own.unwrap_or_else(|| Page::new(it.place)));
    match &it.name["stats ".len()..] {
        "admin" | "http-request" => rules::guard_stats(proxy, it, context),
        "show-desc" if it.arguments.is_empty() && description.is_some() => {
            page.title.extend(description);
            Ok(())
        }
        name => page.read(name, it, &context.global.observing),
    }
}

impl Page {
    fn new(place: &Place) -> Self {
        let (keys, login, scope, title) = Default::default();
        Self { is_inherited: false, place: place.clone(), keys, login, scope, title }
    }

    /// HAProxy passes over the words that it has no use for.
    fn read(&mut self, name: &str, it: &Statement<'_>, shared: &Shared) -> Result<(), Fault> {
        let first = |usage| {
            it.arguments.first().filter(|it| !it.is_empty()).ok_or_else(|| it.expects(usage))
        };
        match name {
            "uri" => _ = self.keys.set("uri", first("the beginning of a URI")?, it.place),
            "realm" => _ = self.login.set("realm", first("a name")?, it.place),
            "auth" => self.add_user(first("`user:password`")?, it)?,
            "scope" => self.scope.push(first("a proxy's name, or `.`")?.clone()),
            "refresh" => {
                let second = std::time::Duration::from_secs(1);
                match values::or_variable(first("a time")?, |word| values::time_in(word, second))? {
                    Value::Duration(time) if time < second => _ = self.keys.remove("refresh"),
                    time => _ = self.keys.set("refresh", time, it.place),
                }
            }
            "hide-version" => _ = self.keys.set("hide_version", true, it.place),
            "show-version" => _ = self.keys.remove("hide_version"),
            "show-legends" => _ = self.keys.set("show_addresses", true, it.place),
            "show-node" | "show-desc" if !it.arguments.is_empty() => {
                self.title.push(it.arguments.join(" "))
            }
            "show-node" => {
                self.title.push(shared.node.as_ref().map_or("{node}", |it| &it.value).to_owned())
            }
            "show-desc" => self.title.extend(shared.description.iter().map(|it| it.value.clone())),
            _ => {}
        }
        Ok(())
    }

    fn add_user(&mut self, pair: &str, it: &Statement<'_>) -> Result<(), Fault> {
        let is_outside = |at: &usize| pair[..*at].matches('\0').count().is_multiple_of(2);
        let Some(colon) = pair.match_indices(':').map(|(at, _)| at).find(is_outside) else {
            let fault = it.expects("`user:password`");
            return Err(match draft::has_variable(pair) {
                true => fault.help("to convert it, use one variable for each"),
                false => fault,
            });
        };
        let (name, password) = (&pair[..colon], &pair[colon + 1..]);
        let is_known = |user: &Item| matches!(&user.value, Value::Table(user) if user.get("name").is_some_and(|it| it.value == name.into()));
        // As in HAProxy, the first of a name counts.
        if !matches!(self.login.get("users"), Some(Item { value: Value::List(users), .. }) if users.iter().any(is_known))
        {
            self.login.push(
                "users",
                Table::new().with("name", name).with("password", password),
                it.place,
            );
        }
        Ok(())
    }

    pub(in crate::import::haproxy) fn uri(&self) -> &str {
        match self.keys.get("uri") {
            Some(Item { value: Value::Text(uri), .. }) => uri,
            _ => USUAL_URI,
        }
    }

    /// The actions of a rule that serves it for the proxy `name`.
    pub(in crate::import::haproxy) fn actions(&self, name: &str, is_admin: bool) -> Table {
        let mut page = self.keys.clone().with("uri", USUAL_URI).with("admin", is_admin);
        if !self.scope.is_empty() {
            let names = self.scope.iter().map(|it| if it == "." { name } else { it });
            page.imply("scope", names.collect::<Vec<_>>());
        }
        if !self.title.is_empty() {
            page.imply("title", self.title.join(": "));
        }
        let rule = Table::new().with("stats", page);
        match self.login.get("users") {
            Some(_) => rule.with("basic_auth", self.login.clone().with("realm", USUAL_REALM)),
            None => rule,
        }
    }
}
