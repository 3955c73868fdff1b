//! The actions that change a head.

use stillwell_config::policy::{HeaderEdits, Place, Replacement, TargetEdits};

use super::render::{Captures, Scope, Spelling};
use super::{path, values};
use crate::failure::Failure;
use crate::wire::Text;

/// How much all rules together may add to a head. Placeholders could otherwise double it rule by rule.
const MAX_GROWTH: usize = 64 * 1024;

/// The size that a head may reach.
#[derive(Clone, Copy)]
pub(super) struct Room(usize);

impl Room {
    pub(super) fn around(head: &Text) -> Self {
        Self(head.len() + MAX_GROWTH)
    }

    fn fits(self, head: &Text, more: usize) -> bool {
        head.len() + more <= self.0
    }
}

pub(super) fn of_request(
    edits: &HeaderEdits,
    scope: &Scope<'_>,
    room: Room,
    head: &mut Text,
) -> Result<(), Failure> {
    if !of_headers(edits, scope, room, head) {
        Err(Failure::HeadTooLarge)
    } else if edits.names().any(|(_, it)| it.eq_ignore_ascii_case("host")) && !head.has_valid_host()
    {
        Err(Failure::BadHost)
    } else {
        Ok(())
    }
}

/// The server has done its work, so the response goes out even without a header that doesn't fit.
pub(super) fn of_response(edits: &HeaderEdits, scope: &Scope<'_>, room: Room, head: &mut Text) {
    if !of_headers(edits, scope, room, head) {
        tracing::debug!("a rule's header did not fit in a response, and was left out");
    }
}

/// Tells whether everything had room.
fn of_headers(edits: &HeaderEdits, scope: &Scope<'_>, room: Room, head: &mut Text) -> bool {
    let mut has_room = true;
    let mut add = |head: &mut Text, name: &str, value: &[u8]| match room
        .fits(head, name.len() + value.len() + ": \r\n".len())
    {
        true => head.add(name, value.trim_ascii()),
        false => has_room = false,
    };
    for name in &edits.delete {
        remove(head, name);
    }
    for (name, replacement) in &edits.replace {
        let values: Vec<_> = head.values(name).map(<[u8]>::to_vec).collect();
        remove(head, name);
        for value in values {
            add(head, name, &replaced(&value, replacement, scope));
        }
    }
    for (name, value) in &edits.set {
        remove(head, name);
        add(head, name, &scope.render(value, Place::Header));
    }
    for (name, values) in &edits.add {
        values.iter().for_each(|value| add(head, name, &scope.render(value, Place::Header)));
    }
    has_room
}

/// Takes the header's lookalikes along.
pub(super) fn remove(head: &mut Text, name: &str) {
    head.retain(|field| !looks_like(field.name, name));
}

/// Servers of the CGI tradition can't tell `X_User` from `X-User`.
pub(super) fn looks_like(name: &[u8], known: &str) -> bool {
    let fold = |byte: u8| if byte == b'_' { b'-' } else { byte.to_ascii_lowercase() };
    name.len() == known.len() && name.iter().copied().map(fold).eq(known.bytes().map(fold))
}

fn replaced(line: &[u8], replacement: &Replacement, scope: &Scope<'_>) -> Vec<u8> {
    let Replacement { regex, with, each_item } = replacement;
    let Some(regex) = regex else { return line.to_vec() };
    let replace = |value| values::replaced(value, regex, with, false, scope).unwrap_or_default();
    if !each_item {
        return replace(line);
    }
    let (mut output, mut end) = (Vec::new(), 0);
    for item in values::items(line) {
        let start = item.as_ptr().addr() - line.as_ptr().addr();
        output.extend_from_slice(&line[end..start]);
        output.extend(replace(item));
        end = start + item.len();
        // It has no room any more.
        if output.len() > line.len() + 2 * MAX_GROWTH {
            break;
        }
    }
    output
}

/// Tells whether the path was rewritten. `scope` has the request with the same target as `head`.
pub(super) fn of_target(
    edits: &TargetEdits,
    scope: &Scope<'_>,
    room: Room,
    head: &mut Text,
) -> Result<bool, Failure> {
    if edits.is_empty() || head.target() == b"*" {
        return Ok(false);
    }
    let rewritten = |path: &[u8]| match path {
        _ if !scope.is_verbatim => path::rewritten(path),
        [b'/', ..] => Ok(path.to_vec()),
        _ => Ok([b"/", path].concat()),
    };
    let mut path = new_path(edits, scope).map(|path| rewritten(&path)).transpose()?;
    if let Some(template) = &edits.set_target {
        let target = scope.render(template, Place::Path);
        let (new, query) = target.split_at(target.iter().take_while(|&&it| it != b'?').count());
        head.set_target(&[&path.insert(rewritten(new)?)[..], query].concat());
    } else if let Some(path) = &path {
        head.set_path(path);
    }
    if let Some(template) = &edits.set_query {
        let query = scope.render(template, Place::Query);
        // What is left of `{query}&more` without a query.
        let query = query.strip_prefix(b"&").or(query.strip_prefix(b"?")).unwrap_or(&query);
        let mark: &[u8] = if query.is_empty() { b"" } else { b"?" };
        head.set_target(&[head.path(), mark, query].concat());
    }
    if room.fits(head, 0) { Ok(path.is_some()) } else { Err(Failure::TargetTooLong) }
}

fn new_path(edits: &TargetEdits, scope: &Scope<'_>) -> Option<Vec<u8>> {
    let (old, decoded) = (scope.facts.path(), scope.facts.decoded_path());
    if let Some(prefix) = &edits.strip_path_prefix {
        let prefix = path::decoded(prefix.trim_end_matches('/').as_bytes());
        let is_whole_segment = matches!(decoded.strip_prefix(&*prefix)?, [] | [b'/', ..]);
        is_whole_segment.then(|| old[path::locate(old, 0..prefix.len()).end..].to_vec())
    } else if let Some(Replacement { regex, with, .. }) = &edits.replace_path {
        if scope.is_verbatim {
            let found = regex.as_ref()?.captures(old)?;
            let (gone, scope) =
                (found.get_match(), scope.capturing(Captures::new(&found, Spelling::Plain)));
            return Some(
                [&old[..gone.start()], &scope.render(with, Place::Path), &old[gone.end()..]]
                    .concat(),
            );
        }
        let found = regex.as_ref()?.captures(decoded)?;
        let gone = path::locate(old, found.get_match().range());
        let new = scope.capturing(Captures::of_path(&found, old)).render(with, Place::Path);
        Some([&old[..gone.start], &new, &old[gone.end..]].concat())
    } else {
        Some(scope.render(edits.set_path.as_ref()?, Place::Path).to_vec())
    }
}
