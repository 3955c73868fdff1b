//! Guessing what was meant.

use std::cell::Cell;

/// For one loading. Thousands of unknown names among thousands of known ones would take minutes.
const COMPARISONS: usize = 200_000;
const MOST_LISTED: usize = 100;
/// Comparing two names takes the product of their lengths.
const LONGEST_NAME: usize = 255;

thread_local! {
    static COMPARISONS_LEFT: Cell<usize> = const { Cell::new(COMPARISONS) };
}

/// For the start of a loading.
pub(crate) fn begin_anew() {
    COMPARISONS_LEFT.set(COMPARISONS);
}

/// Help for `written`, which is none of `known`: the nearest name, or else all of them.
pub(crate) fn choose_from(written: &str, known: &[&str]) -> String {
    match nearest(written, known) {
        Some(name) => format!("did you mean `{name}`?"),
        None if known.len() > MOST_LISTED => format!("expected one of {} names", known.len()),
        None => format!("expected {}", either(known)),
    }
}

/// The name that `written` is most like, unless none is like it or guessing has taken too long.
pub(crate) fn nearest<'a>(written: &str, known: &[&'a str]) -> Option<&'a str> {
    if written.len() > LONGEST_NAME {
        return None;
    }
    COMPARISONS_LEFT.set(COMPARISONS_LEFT.get().checked_sub(known.len())?);
    let written = written.trim().to_lowercase();
    let likeness = |name: &str| {
        let name = name.to_lowercase();
        let edits = strsim::osa_distance(&written, &name);
        let is_typo = edits <= (written.len().max(name.len()) / 3).max(1);
        let is_part = written.len().min(name.len()) >= 4
            && (name.contains(&written) || written.contains(&name));
        (is_typo || is_part).then_some(edits)
    };
    known.iter().filter_map(|name| Some((likeness(name)?, *name))).min().map(|(_, name)| name)
}

/// Writes "`a`, `b` or `c`".
pub(crate) fn either(names: &[impl AsRef<str>]) -> String {
    let quoted: Vec<_> = names.iter().map(|name| format!("`{}`", name.as_ref())).collect();
    match quoted.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} or {last}", rest.join(", ")),
        _ => quoted.concat(),
    }
}
