//! Sticky cookies, for a fuzz target.

use super::sticky::Sticky;
use crate::fuzzing::{CONFIG, strict};
use crate::wire::Text;

/// Taking our cookie out of a request leaves it well-formed, and its other fields as they were.
pub(crate) fn cookies(head: &Text) {
    if head.value("cookie").is_none() {
        return;
    }
    let others = |head: &Text| {
        let mut message = strict::request_head(&mut &head[..]).expect("it is well-formed");
        message.fields.retain(|(name, _)| name != "cookie");
        message
    };
    for config in CONFIG.http.backend.values().filter_map(|it| it.balancing.sticky.as_ref()) {
        let mut taken = head.clone();
        Sticky::new(config).take(&mut taken);
        assert_eq!(others(&taken), others(head));
    }
}
