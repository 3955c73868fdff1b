//! The response to a check, for a fuzz target.

use super::response::judge;
use crate::fuzzing::CONFIG;

/// A verdict on the `start` of a response is the verdict on the `whole`, and the end always brings one.
pub(crate) fn response(whole: &[u8], start: &[u8]) {
    for check in CONFIG.http.backend.values().filter_map(|it| it.health.check.as_ref()) {
        let is_grpc = check.service.is_some();
        let last = judge(check, is_grpc, whole, true).expect("it is all there is");
        assert!(judge(check, is_grpc, start, false).is_none_or(|early| early == last));
    }
}
