//! The `tcp-check` rules, as steps that each send and then expect.

use super::Expectation;
use crate::import::draft::Table;
use crate::import::haproxy::Context;
use crate::import::haproxy::dispatch::Statement;
use crate::import::haproxy::proxy::Proxy;
use crate::import::report::Fault;

pub(super) fn read_send(
    proxy: &mut Proxy,
    it: &Statement<'_>,
    _: &mut Context<'_, '_>,
) -> Result<(), Fault> {
    let data = match it.arguments {
        [data] => data,
        [data, word, _] if word == "comment" => data,
        _ => return Err(it.expects("one text").help("put a `\\` before each space in it")),
    };
    let key = if it.name.ends_with("binary") { "send_hex" } else { "send" };
    proxy.checks.tcp.own().content.push(it.setting(Table::new().with(key, data)));
    Ok(())
}

pub(super) fn read_expect(
    proxy: &mut Proxy,
    it: &Statement<'_>,
    _: &mut Context<'_, '_>,
) -> Result<(), Fault> {
    let (key, mut value) = Expectation::of(it)?.as_key(it)?;
    let steps = &mut proxy.checks.tcp.own().content;
    let expects = |step: &Table| step.entries.iter().any(|(key, _)| !key.starts_with("send"));
    // HAProxy forgets an answer when it sends again. Here the rest of its line comes first.
    if key.ends_with("regex") && value.contains('^') && steps.iter().any(|it| expects(&it.value)) {
        value.insert_str(0, "(?m)");
    }
    let has_room =
        |step: &Table| step.entries.iter().all(|(known, _)| known.get(..6) != key.get(..6));
    match steps.last_mut().filter(|step| has_room(&step.value)) {
        Some(step) => _ = step.value.set(key, value, it.place),
        None => steps.push(it.setting(Table::new().with(key, value))),
    }
    Ok(())
}
