//! `userlist`, and logging in as one of its users.

use super::actions::{Outcome, Rule};
use super::expression::Call;
use super::logic::{When, login_variable};
use super::scope::Scope;
use crate::import::draft::{Item, Place, Table, Value, has_variable};
use crate::import::haproxy::Context;
use crate::import::haproxy::syntax::{Line, Section};
use crate::import::report::Fault;
use crate::policy::{HASH_HELP, hash_fault};

pub(super) struct Userlist {
    name: String,
    /// Each with its table in `users`.
    users: Vec<(String, Item)>,
    /// A group, and one of its users or nobody.
    memberships: Vec<(String, String)>,
}

pub(super) fn read(section: &Section, context: &mut Context<'_, '_>) {
    let (header, report) = (&section.header, &mut context.job.report);
    let [_, name] = &header.words[..] else {
        return report.error(&header.place, Fault::new("`userlist` takes one name"));
    };
    let mut list = Userlist { name: name.clone(), users: Vec::new(), memberships: Vec::new() };
    for line in &section.lines {
        report.check(&line.place, list.read(line));
    }
    context.global.rules.userlists.push(list);
}

impl Userlist {
    /// No message repeats a word that could be a password.
    fn read(&mut self, Line { words, place }: &Line) -> Result<(), Fault> {
        let usage = || {
            let help = "write `user NAME password HASH groups A,B`, with `insecure-password` for a \
                        plain one, or `group NAME users A,B`";
            Fault::new("this is no line of a `userlist`").help(help)
        };
        let [keyword, name, options @ ..] = &words[..] else { return Err(usage()) };
        let mut user = Table::new().with("name", name);
        for option in options.chunks(2) {
            let [option, value] = option else { return Err(usage()) };
            let each = value.split(',').map(str::to_owned);
            match (keyword.as_str(), option.as_str()) {
                ("user", "password") => match hash_fault(value).filter(|_| !has_variable(value)) {
                    Some(fault) => return Err(Fault::new(fault).help(HASH_HELP)),
                    None => _ = user.set("password_hash", value, place),
                },
                ("user", "insecure-password") => _ = user.set("password", value, place),
                ("user", "groups") => self.memberships.extend(each.map(|it| (it, name.clone()))),
                ("group", "users") => self.memberships.extend(each.map(|it| (name.clone(), it))),
                _ => return Err(usage()),
            }
        }
        match keyword.as_str() {
            "group" => self.memberships.push((name.clone(), String::new())),
            "user" if user.entries.len() == 1 || self.users.iter().any(|it| it.0 == *name) => {}
            "user" => self
                .users
                .push((name.clone(), Item { value: user.into(), place: Some(place.clone()) })),
            _ => return Err(usage()),
        }
        Ok(())
    }

    fn tables(&self, names: Option<&[String]>) -> Value {
        let users = self.users.iter().filter(|(name, _)| names.is_none_or(|it| it.contains(name)));
        Value::List(users.map(|(_, item)| item.clone()).collect())
    }
}

fn find<'s>(name: &str, scope: &Scope<'s>) -> Result<&'s Userlist, Fault> {
    let list = scope.shared.userlists.iter().find(|list| list.name == name);
    list.ok_or_else(|| Fault::new(format!("there is no `userlist {name}`")))
}

/// `http_auth`, or with `groups`, `http_auth_group`.
pub(super) fn login(
    call: &Call,
    groups: Option<&[String]>,
    scope: &Scope<'_>,
) -> Result<When, Fault> {
    let list = find(call.required(0, "a userlist's name")?, scope)?;
    let is_member = |name: &&String| {
        let mut memberships = list.memberships.iter();
        groups.is_none_or(|groups| memberships.any(|it| groups.contains(&it.0) && it.1 == **name))
    };
    let users: Vec<_> =
        list.users.iter().map(|(name, _)| name).filter(is_member).cloned().collect();
    Ok(match users.len() {
        0 => When::Never,
        count => {
            When::Login { list: list.name.clone(), is_whole_list: count == list.users.len(), users }
        }
    })
}

/// The rule that finds out who has logged in as a user of `list`, for the conditions below it.
pub(super) fn identification(list: &str, scope: &Scope<'_>, place: &Place) -> Option<Table> {
    let auth = Table::new().with("users", find(list, scope).ok()?.tables(None));
    let mut rule = Table::new();
    rule.set("basic_auth", auth.with("variable", login_variable(list)), place);
    Some(rule)
}

/// `http-request auth`. Where it is for those who have not logged in, it does the check itself.
pub(super) fn challenge(rule: &Rule, scope: &mut Scope<'_>) -> Outcome {
    let realm = match &rule.arguments[..] {
        [] => &scope.proxy.name,
        [word, realm] if word == "realm" => realm,
        _ => return Err(rule.expects("at most `realm` and a name")),
    };
    let mut parts = match scope.when.clone() {
        When::All(parts) => parts,
        other => vec![other],
    };
    let is_stranger =
        |it: &When| matches!(it, When::Not(part) if matches!(**part, When::Login { .. }));
    if let Some(When::Login { list, users, .. }) =
        parts.iter().position(is_stranger).map(|at| !parts.remove(at))
    {
        let auth = Table::new()
            .with("realm", realm)
            .with("users", find(&list, scope)?.tables(Some(&users)));
        scope.when = When::all(parts);
        return Ok(Some(Table::new().with("basic_auth", auth)));
    }
    let challenge = format!("Basic realm=\"{}\"", super::sample::literal(realm));
    let headers = Table::new().with("WWW-Authenticate", challenge);
    Ok(Some(Table::new().with("deny", 401).with("set_response_headers", headers)))
}
