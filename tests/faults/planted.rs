//! A bug for each invariant. `cargo xtask plant` puts them into a copy of the product, where
//! `STILLWELL_PLANTED=NAME` switches one on, and demands that the harness notices.

pub(crate) struct Bug {
    pub(crate) name: &'static str,
    pub(crate) invariant: &'static str,
    pub(crate) file: &'static str,
    /// Text that the file has once.
    pub(crate) after: &'static str,
    /// What is put behind it. `PLANTED` stands for whether the bug is switched on.
    code: &'static str,
}

pub(crate) const BUGS: [Bug; 7] = [
    // A write whose connection is lost is reported as done.
    Bug {
        name: "hopeful_commit",
        invariant: "no acknowledged write is lost",
        file: "crates/postgres/src/session/roaming/attempts.rs",
        after: "for _ in 0..loss.unanswered {",
        code: r#"if PLANTED && loss.fate == Fate::Unknown && attempt.touch == Touch::Writes {
            to_client::command_complete(&mut replies, "COMMIT");
            to_client::ready(&mut replies, loss.status);
            continue;
        }"#,
    },
    // A POST is replayed as a GET is.
    Bug {
        name: "replayed_post",
        invariant: "no write or POST is applied twice",
        file: "crates/http/src/exchange/upload.rs",
        after: "may_replay && request.is_idempotent",
        code: "|| PLANTED",
    },
    // The last client's settings and role stay on a connection.
    Bug {
        name: "skipped_reset",
        invariant: "no client gets another's bytes or state",
        file: "crates/postgres/src/session/errands.rs",
        after: "if !matches!(lease.state.applied, Applied::Defaults)",
        code: "&& !PLANTED",
    },
    // A server's reset counts as the end of a close-delimited body.
    Bug {
        name: "reset_as_end",
        invariant: "no cut message looks whole",
        file: "crates/http/src/exchange/download.rs",
        after: "Stage::Body(response) if is_orderly",
        code: "|| PLANTED",
    },
    // A departed client's connection leaves the budget while its query still runs.
    Bug {
        name: "hasty_close",
        invariant: "no budget is exceeded",
        file: "crates/postgres/src/session/reclaim.rs",
        after: "async fn reclaim(mut self) {",
        code: "if PLANTED { return self.lease.close(CloseReason::ServerLost); }",
    },
    // A silent server is waited for a thousand times too long.
    Bug {
        name: "endless_wait",
        invariant: "every request ends by its deadline",
        file: "crates/http/src/transaction/attempts.rs",
        after: "response_timeout: backend.response_timeout()",
        code: "* if PLANTED { 1000 } else { 1 }",
    },
    // The socket of a lost server connection is never closed.
    Bug {
        name: "leaked_socket",
        invariant: "all is back at rest",
        file: "crates/runtime/src/backend/dial.rs",
        after: "farewell(&state, reason)).flatten() else {",
        code: "if PLANTED && reason == stillwell_pool::CloseReason::ServerLost {
            std::mem::forget(stream);
            return self.pool.closed(call, receipt);
        }",
    },
];

impl Bug {
    /// `source` with the bug, unless the place for it has gone.
    pub(crate) fn plant(&self, source: &str) -> Option<String> {
        let switch =
            format!(r#"std::env::var("STILLWELL_PLANTED").is_ok_and(|it| it == "{}")"#, self.name);
        let planted = format!("{} {}", self.after, self.code.replace("PLANTED", &switch));
        (source.matches(self.after).count() == 1).then(|| source.replace(self.after, &planted))
    }
}
