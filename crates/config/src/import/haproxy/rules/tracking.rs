//! Counting in stick tables, and asking what they have counted.

use super::Stage;
use super::actions::{Outcome, Rule};
use super::expression::{Call, Expression};
use super::fetches::{Fetched, truth};
use super::logic::When;
use super::sample::{Sample, Type};
use super::scope::Scope;
use super::steps::Steps;
use super::tables::{find, measure};
use crate::import::draft::Table;
use crate::import::haproxy::proxy::Mode;
use crate::import::report::Fault;
use crate::policy::quoted;

/// What a `track-sc` rule has tied to its counter.
#[derive(Clone, PartialEq)]
pub(super) struct Track {
    counter: i32,
    table: String,
    key: Sample,
    pub(super) when: When,
    pub(super) is_of_response: bool,
}

impl Track {
    /// Gives the variables to set while `when` holds. From then on, the key is read from them.
    fn remember(&mut self) -> Table {
        let variable = format!("sc{}-{}", self.counter, self.table.replace(':', "."));
        let variables = Table::new().with(&variable, self.key.template());
        self.key = Sample::new(format!("variable:{variable}"), self.key.kind);
        self.when = When::Always;
        variables
    }
}

/// Comes before a `set-src`, after which a counter must still be that of the address it has tracked.
pub(super) fn keep_keys(scope: &mut Scope<'_>, steps: &mut Steps) {
    let could_move =
        |it: &&mut Track| !it.is_of_response && !it.key.source.starts_with("variable:");
    for track in scope.tracks.iter_mut().filter(could_move) {
        let when = track.when.clone();
        steps.add(when, Table::new().with("set_variables", track.remember()), &scope.place);
    }
}

/// `track-sc0` and its kin. Of the rules for one counter, the first that applies counts.
pub(super) fn track(rule: &Rule, scope: &mut Scope<'_>) -> Outcome {
    let (key, name) = match &rule.arguments[..] {
        [key] => (key, &scope.proxy.name),
        [key, word, name] if word == "table" => (key, name),
        _ => return Err(rule.expects("a key, and perhaps `table` and a name")),
    };
    let (table, counter) =
        (find(name, scope.proxies)?, rule.action.name["track-sc".len()..].parse());
    let counter = counter.map_err(|_| rule.expects("a counter's number in its name"))?;
    scope.is_making_key = true;
    let key = Expression::parse(key).and_then(|key| Sample::one_of(&key, scope));
    scope.is_making_key = false;
    let Some(mut key) = key? else { return Ok(None) };
    if key.is_constant {
        // A filter needs a placeholder before it.
        key = Sample::new("process_id", Type::Number)
            .with(format!("replace('.+', {})", quoted(key.template())), Type::Number);
    } else if let Some(position) =
        key.source.contains(':').then_some("nth(-1)").filter(|_| key.filters.is_empty())
    {
        key.add(position, key.kind);
    }
    let earlier = scope.tracks.iter().filter(|it| it.counter == counter).map(|it| {
        let is_sure = it.key.source == "source";
        !When::all([
            it.when.clone(),
            if is_sure { When::Always } else { When::is(&it.key.template(), Vec::new()) },
        ])
    });
    scope.when = When::all([scope.when.clone()].into_iter().chain(earlier));
    let (mut actions, mut tallies) = (Table::new(), Table::new());
    for tally in table.all_tallies(name) {
        tallies.imply(&tally, table.cut(key.clone()).template());
    }
    if !tallies.entries.is_empty() {
        actions.imply("track", tallies);
    }
    let (table, when, is_of_response) =
        (name.clone(), scope.when.clone(), scope.stage.is_of_response());
    let mut track = Track { counter, table, key, when, is_of_response };
    if could_change(&track, scope) {
        actions.imply("set_variables", track.remember());
    }
    if !scope.tracks.contains(&track) {
        scope.tracks.push(track);
    }
    Ok(Some(actions).filter(|it| !it.entries.is_empty()))
}

/// Whether a later rule could find another key, or not find the condition to hold, once the request
/// has been rewritten or counted. A variable then has to remember.
fn could_change(track: &Track, scope: &Scope<'_>) -> bool {
    let is_of_connection = |it: &&When| match it {
        When::Test(keys) => keys.entries.iter().all(|it| ["source", "tls"].contains(&&*it.0)),
        other => matches!(other, When::Always | When::Never),
    };
    scope.protocol == Mode::Http
        && !(scope.stage.is_before_content() || track.is_of_response)
        && (track.key.source != "source" || !track.when.leaves().iter().all(is_of_connection))
}

/// `sc-inc-gpc0(N)` and `sc-inc-gpc1(N)`.
pub(super) fn increment(rule: &Rule, scope: &mut Scope<'_>) -> Outcome {
    let (counter, name) =
        (rule.action.number(0)?.unwrap_or(0), &rule.action.name["sc-inc-".len()..]);
    let mut tracks =
        scope.tracks.iter().filter(|it| it.counter == counter && it.when != When::Never);
    let Some(track) = tracks.next() else {
        if scope.is_front && scope.stage.is_of_response() {
            let what = "this action on a counter that the frontend doesn't track";
            return Err(Fault::unsupported(what, "put it beside the `track-sc` rule"));
        }
        return Ok(None);
    };
    if tracks.next().is_some() {
        return Err(Fault::unsupported(
            "this action on a counter that several rules track",
            "give each its own",
        ));
    }
    let (table, mut marks) = (find(&track.table, scope.proxies)?, Table::new());
    for tally in table.tallies(&track.table, &[name, &format!("{name}_rate")]) {
        marks.imply(&tally, table.cut(track.key.clone()).template());
    }
    scope.when = When::all([track.when.clone(), scope.when.clone()]);
    Ok((!marks.entries.is_empty()).then(|| Table::new().with("mark", marks)))
}

/// `src_conn_rate`, `sc0_conn_rate`, `sc_conn_rate(0)` and their kin.
pub(super) fn fetch(call: &Call, scope: &mut Scope<'_>) -> Fetched {
    let (family, measure) = call.name.split_once('_').unwrap_or_default();
    let (counter, table) = match family {
        "src" => {
            scope.check_source()?;
            let (key, table) = (
                Sample::new("source", Type::Address),
                call.argument(0).unwrap_or(&scope.proxy.name),
            );
            return Ok(read(key, table, measure, call, scope)?.into_iter().collect());
        }
        "sc" => {
            (call.number(0)?.ok_or_else(|| call.expects("a counter's number"))?, call.argument(1))
        }
        _ => (family[2..].parse().unwrap_or_default(), call.argument(0)),
    };
    let tracks: Vec<_> = scope.tracks.iter().filter(|it| it.counter == counter).cloned().collect();
    if measure == "tracked" {
        let is_tracked = |it: Track| When::all([it.when, When::is(&it.key.template(), Vec::new())]);
        return truth(When::any(tracks.into_iter().map(is_tracked)));
    }
    stored_as(measure, call)?;
    let mut samples = Vec::new();
    for track in tracks {
        let key = Sample { only_if: track.when, ..track.key };
        samples.extend(read(key, table.unwrap_or(&track.table), measure, call, scope)?);
    }
    Ok(samples)
}

/// `table_conn_rate` and its kin.
pub(super) fn convert(
    sample: &mut Sample,
    call: &Call,
    scope: &mut Scope<'_>,
) -> Result<(), Fault> {
    let (table, measure) =
        (call.argument(0).unwrap_or(&scope.proxy.name), &call.name["table_".len()..]);
    match read(sample.clone(), table, measure, call, scope)? {
        Some(count) => *sample = count,
        None => (sample.only_if, sample.kind) = (When::Never, Type::Number),
    }
    Ok(())
}

fn read(
    key: Sample,
    name: &str,
    asked: &str,
    call: &Call,
    scope: &mut Scope<'_>,
) -> Result<Option<Sample>, Fault> {
    let (stored, table) = (stored_as(asked, call)?, find(name, scope.proxies)?);
    let (filter, tallies) = match asked.get(..4) {
        Some("inc_") => ("mark", table.tallies(name, &[stored, &format!("{stored}_rate")])),
        Some("clr_") => ("unmark", table.tallies(name, &[stored])),
        _ => ("tally", table.tallies(name, &[stored])),
    };
    if tallies.is_empty() {
        scope.notice(format!(
            "`{}` has no value, since the table `{name}` doesn't store it",
            call.name
        ));
        return Ok(None);
    }
    let tallies: Vec<_> = tallies.iter().map(quoted).collect();
    let count = table.cut(key).with(format!("{filter}({})", tallies.join(", ")), Type::Number);
    // HAProxy counts a request only after its frontend's `tcp-request` rules.
    let is_early = scope.stage == Stage::Content && scope.is_front && scope.protocol == Mode::Http;
    let is_ahead = is_early
        && stored.starts_with("http_req")
        && scope.tracks.iter().any(|it| it.table == name);
    Ok(Some(if is_ahead { count.with("add(-1)", Type::Number) } else { count }))
}

fn stored_as<'m>(asked: &'m str, call: &Call) -> Result<&'m str, Fault> {
    let stored =
        ["get_", "inc_", "clr_"].iter().find_map(|it| asked.strip_prefix(it)).unwrap_or(asked);
    let instead = "limit connections, requests or errors, or count with `gpc0`";
    measure(stored)
        .map(|_| stored)
        .ok_or_else(|| Fault::unsupported(format!("`{}`", call.name), instead))
}
