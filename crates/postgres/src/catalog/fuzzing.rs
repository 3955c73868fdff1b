//! The rows of a catalog, with their sources and parse trees.

use super::queries::{Contents, Summary};
use super::{Catalog, LOOSE_LIMIT, builtins};
use crate::fuzzing::{Cuts, Input, split};
use crate::sql::Flags;

const SAMPLE: &str = "=180000\t1\tcode\t\tfacts\
    |=function\tsetter\tselect set_config('a.b', 'c', false)\tsql\t\tv\tf\tf\
    |=function\tgröße\tbegin execute 'reset all'; end\tplpgsql\t\tv\tf\tf\
    |=use\tviewed\tsetter\
    |=routine\tsetter\tpublic\tv\tt\tt|=routine\tlisted\tpublic\ts\tf\tf\
    |=routine\trandom\t\tv\tf\tf|=routine\tpg_advisory_lock\t\tv\tf\tf\
    |=edge\toperator\t###\tfunction\tsetter|=on primary\tunlogged";

/// Of a small database.
pub(crate) fn sample() -> Catalog {
    let input = Input { options: 0, cuts: Cuts::NONE, text: SAMPLE.as_bytes() };
    read(&input.messages().concat()).expect("valid rows")
}

/// The same rows give the same catalog, no built-in is forgotten, and a name has the effects of all
/// that it uses.
pub(crate) fn rows(input: Input<'_>) {
    let bytes = input.messages().concat();
    let Some(catalog) = read(&bytes) else { return };
    assert!(read(&bytes).is_some_and(|again| again.has_contents_of(&catalog)));
    let flags = |name: &[u8]| catalog.reach(name).map_or(Flags::empty(), |reach| reach.flags);
    assert!(builtins::all().all(|(name, known)| flags(name.as_bytes()).contains(known)));
    let is_plain = |name: &[u8]| name.is_ascii() && (1..LOOSE_LIMIT).contains(&name.len());
    for (_, row) in split(&bytes).0.into_iter().skip(1) {
        if let Ok([b"use", name, used]) = super::queries::columns(row).as_deref()
            && is_plain(name)
            && is_plain(used)
        {
            assert!(flags(name).contains(flags(used)));
        }
    }
}

/// The first row is the summary.
fn read(bytes: &[u8]) -> Option<Catalog> {
    let mut rows = split(bytes).0.into_iter().map(|(_, row)| row);
    let summary = Summary::parse(rows.next()?).ok()?;
    let mut contents = Contents::new(&summary);
    rows.try_for_each(|row| contents.hear(row)).ok()?;
    Some(contents.finish(summary.sequences))
}
