//! Send and expect.

use std::io;

use stillwell_config::health::Step;
use stillwell_runtime::health::Finding;
use stillwell_runtime::net::{Buffer, Stream};

use super::{READ_LIMIT, find_expected, is_rejected};

/// Each step looks at what follows the match of the one before. A cause names a step by its number,
/// since its text may hold a password.
pub(super) async fn hold(
    stream: &mut Stream,
    steps: &[Step],
    awaited: &mut String,
) -> io::Result<Finding> {
    let mut heard = Buffer::new();
    for (step, number) in steps.iter().zip(1..) {
        *awaited = format!("the answer that step {number} expects");
        stream.write_all(step.bytes_to_send().unwrap_or_default()).await?;
        loop {
            let answer = &heard[..heard.len().min(READ_LIMIT)];
            let can_judge = step.reject_regex.is_none() || !answer.is_empty();
            if can_judge && is_rejected(step, answer) {
                return Ok(Finding::Fail(format!("the answer has what step {number} rejects")));
            } else if let Some(end) = find_expected(step, answer).filter(|_| can_judge) {
                heard.consume(end);
                break;
            }
            if heard.len() >= READ_LIMIT || stream.read(&mut heard).await? == 0 {
                return Ok(Finding::Fail(format!("the answer lacks what step {number} expects")));
            }
        }
    }
    Ok(Finding::Pass)
}
