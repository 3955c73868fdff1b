//! What it takes to parse a statement again, and to know that it came out the same.

use std::hash::{DefaultHasher, Hasher};

use crate::catalog::Catalog;
use crate::settings::Reports;
use crate::sql::{self, Dialect, Effects};
use crate::wire::Fields;

/// The shape of a statement that returns no rows.
pub(crate) const NO_ROWS: u64 = 0;

#[derive(Clone, Default)]
pub(crate) struct Source {
    pub(crate) text: Vec<u8>,
    /// The length of a text that is only on the server.
    pub(crate) unkept: usize,
    /// A count and that many type ids, as in both Parse and ParameterDescription. Once the server
    /// has inferred the types, they are fixed for good.
    pub(crate) types: Vec<u8>,
    /// `None` if it is unknown, or may change without an error.
    pub(crate) shape: Option<u64>,
    /// The reported settings by which its constants were read, if it has any.
    pub(crate) parsed_under: Option<Reports>,
}

impl Source {
    pub(crate) fn size(&self) -> usize {
        self.text.len() + self.unkept + self.types.len()
    }

    pub(crate) fn parameters(&self) -> u16 {
        Fields(&self.types).u16().unwrap_or(0)
    }

    pub(crate) fn returns_no_rows(&self) -> bool {
        self.shape == Some(NO_ROWS)
    }
}

/// Stands for the columns in the body of a RowDescription or NoData. As for the server, which
/// tables they come from is no part of it.
#[inline]
pub(crate) fn shape(description: &[u8]) -> u64 {
    let (mut fields, mut hasher) = (Fields(description), DefaultHasher::new());
    if fields.u16().is_err() {
        return NO_ROWS;
    }
    while let (Ok(name), Ok([_, _, _, _, _, _, kind @ .., _, _])) =
        (fields.text(), fields.array::<18>())
    {
        hasher.write(name);
        hasher.write(&kind);
    }
    hasher.finish() | 1
}

/// What a text may do, by one generation of the catalog.
#[derive(Clone)]
pub(crate) struct Meaning {
    pub(crate) effects: Effects,
    dialect: Dialect,
    generation: u64,
}

impl Meaning {
    #[inline]
    pub(crate) fn of(text: &[u8], dialect: Dialect, catalog: &Catalog) -> Self {
        let effects = sql::classify(text, dialect, catalog);
        Self { effects, dialect, generation: catalog.generation }
    }

    #[inline]
    pub(crate) fn is_by(&self, catalog: &Catalog) -> bool {
        self.generation == catalog.generation
    }

    /// A text that was not kept is empty, and keeps the meaning that it had.
    #[inline]
    pub(crate) fn update(&mut self, text: &[u8], catalog: &Catalog) -> &Effects {
        if !self.is_by(catalog) && !text.is_empty() {
            *self = Self::of(text, self.dialect, catalog);
        }
        &self.effects
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn column(name: &str, table: u8, kind: u8) -> Vec<u8> {
        let numbers = [0, 0, 0, table, 0, 1, 0, 0, 0, kind, 0, 4, 0, 0, 0, 0, 0, 0];
        [&[0, 1], name.as_bytes(), &[0], &numbers].concat()
    }

    #[test]
    fn a_shape_is_of_names_and_types_but_not_of_tables() {
        let first = shape(&column("a", 1, 23));
        assert_eq!(first, shape(&column("a", 2, 23)));
        assert_ne!(first, shape(&column("b", 1, 23)));
        assert_ne!(first, shape(&column("a", 1, 20)));
        assert_ne!(shape(b""), shape(&[0, 0]));
    }
}
