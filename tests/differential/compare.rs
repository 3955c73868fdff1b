//! What counts as a difference, and how one is shown.

use std::collections::HashSet;
use std::fmt;

use crate::client::Seen;
use crate::direct::PINNING_WORDS;
use crate::script::{Script, Step};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Verdict {
    Same,
    /// A known difference, after which the two runs can't be expected to agree.
    Parted,
    Different,
}

pub(crate) fn compare(step: &Step, direct: &Seen, pooled: &Seen) -> Verdict {
    // In a transaction, those that came just before it began may still be on their way.
    let notifications_agree = if direct.ends_idle {
        direct.notifications == pooled.notifications
    } else {
        direct.notifications.starts_with(&pooled.notifications)
    };
    if direct.welcome != pooled.welcome {
        return Verdict::Different;
    }
    if direct.replies == pooled.replies {
        return if notifications_agree { Verdict::Same } else { Verdict::Different };
    }
    if has_lost_sequence_value(step, pooled) {
        return if pooled.ends_idle { Verdict::Same } else { Verdict::Parted };
    }
    // A startup value that is a list comes back by a query, which fixes the isolation level.
    if step.mentions(&["reset search_path", "reset all", "search_path = default"])
        && says(pooled, "must be called before any query")
    {
        return Verdict::Parted;
    }
    Verdict::Different
}

/// `currval` and `lastval` may fail once the transaction of their `nextval` is over.
fn has_lost_sequence_value(step: &Step, pooled: &Seen) -> bool {
    step.mentions(&["currval", "lastval"])
        && !step.mentions(&["nextval"])
        && pooled.replies.iter().any(|reply| reply == "ERROR:55000")
}

/// Follows one script for the differences that the manual lists for a transaction on a standby.
#[derive(Default)]
pub(crate) struct Ties {
    /// The clients that may be on it beyond a read-only transaction.
    stranded: HashSet<usize>,
}

impl Ties {
    /// To be told of every step. `was_busy` if it began inside a transaction.
    pub(crate) fn excuse(&mut self, step: &Step, was_busy: bool, pooled: &Seen) -> bool {
        let replies = &pooled.replies;
        let is_inside = was_busy || replies.iter().any(|reply| reply.starts_with("Ready(T"));
        let outlasts_transaction = replies.iter().enumerate().any(|(index, reply)| {
            matches!(reply.as_str(), "<COMMIT>" | "<ROLLBACK>")
                && replies.get(index + 1).is_none_or(|next| !next.starts_with("Ready"))
        });
        if is_inside && (outlasts_transaction || step.mentions(&PINNING_WORDS)) {
            self.stranded.insert(step.client);
        }
        let is_stranded = self.stranded.contains(&step.client);
        let is_refused = says(pooled, "during recovery")
            || says(pooled, "on a standby")
            || is_stranded && says(pooled, "read-only transaction");
        // A standby shows sequences further on.
        (is_inside || is_stranded) && (is_refused || step.mentions(&["last_value"]))
    }
}

fn says(seen: &Seen, words: &str) -> bool {
    seen.remarks.iter().any(|remark| remark.contains(words))
}

/// The last step of `script` is the one that differs.
pub(crate) struct Difference {
    pub(crate) script: Script,
    direct: Vec<Seen>,
    pooled: Vec<Seen>,
}

impl Difference {
    pub(crate) fn new(mut script: Script, direct: Vec<Seen>, pooled: Vec<Seen>) -> Self {
        script.steps.truncate(pooled.len());
        Self { script, direct, pooled }
    }

    pub(crate) fn is_silence(&self) -> bool {
        let reply = self.pooled.last().and_then(|seen| seen.replies.last());
        reply.is_some_and(|reply| reply.contains("(silence)"))
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "user {}", self.script.user)?;
        for (number, startup) in self.script.startups.iter().enumerate() {
            if !startup.is_empty() && self.script.steps.iter().any(|step| step.client == number) {
                writeln!(out, "client {number} starts with {startup:?}")?;
            }
        }
        for ((step, direct), pooled) in self.script.steps.iter().zip(&self.direct).zip(&self.pooled)
        {
            writeln!(out, "{step}")?;
            if direct.welcome != pooled.welcome {
                writeln!(out, "    direct login: {:?}", direct.welcome)?;
                writeln!(out, "    pooled login: {:?}", pooled.welcome)?;
            }
            if (&direct.replies, &direct.notifications) == (&pooled.replies, &pooled.notifications)
            {
                writeln!(out, "    both:   {}", line(direct))?;
            } else {
                writeln!(out, "    direct: {}\n    pooled: {}", line(direct), line(pooled))?;
            }
        }
        Ok(())
    }
}

fn line(seen: &Seen) -> String {
    let mut line = seen.replies.join(" ");
    if !seen.notifications.is_empty() {
        line += &format!("  notified so far: {}", seen.notifications.join(" "));
    }
    if !seen.remarks.is_empty() {
        line += &format!("  -- {}", seen.remarks.join("; "));
    }
    line
}
