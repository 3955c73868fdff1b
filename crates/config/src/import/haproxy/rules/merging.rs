//! Making one rule of several lines that change headers.

use super::logic::When;
use crate::import::draft::{Item, Table, Value};

/// Each further edit is compared with all that a rule has.
const MOST_EDITS: usize = 32;

/// Has `rule` do what `next` does too, if both only delete, set and add headers, under the same
/// `when`, and the order makes no difference.
pub(super) fn absorb(rule: &mut Table, when: &When, next: &Table) -> bool {
    let has_no_header = |it: &&When| {
        let is_lasting = |key: &str| ["tls", "source", "method", "status"].contains(&key);
        matches!(it, When::Always)
            || matches!(it, When::Test(it) if it.entries.iter().all(|it| is_lasting(&it.0)))
    };
    let (Some(known), Some(more)) = (edits(rule), edits(next)) else { return false };
    let reads_header = |text: &str| {
        text.contains('{')
            && ["header", "authority", "cookie", "tally", "mark"].iter().any(|it| text.contains(it))
    };
    let fold = |name: &str| name.to_ascii_lowercase().replace('_', "-");
    let is_independent = |(name, value): &(&str, &str)| {
        !reads_header(value) && known.iter().all(|it| fold(it.0) != fold(name))
    };
    if known.len() >= MOST_EDITS
        || rule.get("only_from_servers") != next.get("only_from_servers")
        || next.get("label").is_some()
        || !when.leaves().iter().all(has_no_header)
        || !more.iter().all(is_independent)
    {
        return false;
    }
    for (key, item) in &next.entries {
        match (&item.value, rule.entries.iter_mut().find(|it| it.0 == *key)) {
            (_, None) => _ = rule.put(key, item.clone()),
            (Value::Table(more), _) => {
                rule.table(&[key], None).entries.extend(more.entries.clone())
            }
            (Value::Text(_), Some((_, Item { value: Value::List(names), .. }))) => {
                names.push(item.clone());
            }
            (Value::Text(_), Some((_, first))) => {
                first.value = Value::List(vec![first.clone(), item.clone()]);
            }
            _ => {}
        }
    }
    true
}

/// Each header that it names, with its new value. `None` if the rule does anything else.
fn edits(rule: &Table) -> Option<Vec<(&str, &str)>> {
    fn text(item: &Item) -> Option<&str> {
        if let Value::Text(text) = &item.value { Some(text) } else { None }
    }

    let mut edits = Vec::new();
    for (key, item) in &rule.entries {
        match &item.value {
            _ if key == "only_from_servers" || key == "label" => {}
            _ if !key.ends_with("_headers") => return None,
            Value::Table(headers) => {
                for (name, value) in &headers.entries {
                    edits.push((&**name, text(value)?));
                }
            }
            Value::List(names) => edits.extend(names.iter().filter_map(text).map(|it| (it, ""))),
            _ => edits.push((text(item)?, "")),
        }
    }
    Some(edits)
}
