//! A response's half of an exchange without sockets, for a fuzz target.

use super::{Download, Upload};
use crate::failure::Failure;
use crate::fuzzing::{Feed, LIMIT};
use crate::wire::Text;

/// The server closes after the last of `feed`.
pub(crate) fn receive(
    download: &mut Download,
    upload: &mut Upload,
    feed: &mut Feed<'_>,
    amend: &dyn Fn(&mut Text),
    is_orderly: bool,
) -> Result<(), Failure> {
    while !download.is_complete() {
        if feed.read(&mut download.input).is_none() {
            download.end_of_input(is_orderly)?;
        } else if download.has_begun() {
            download.digest_body()?;
        } else {
            download.digest_heads(upload, LIMIT, Some(amend))?;
            assert!(download.has_begun() || download.input.len() < LIMIT);
        }
    }
    Ok(())
}
