//! What the fuzz targets call. Each panics if a property does not hold.

pub use crate::log::fuzzing::logged_text;
pub use crate::names::fuzzing::system_file;
