//! Keeps the resident size near what is in use, rather than at the most that ever was.

use std::time::Duration;

/// A worker that allocates during a release may have to wait for it, so they are rare.
const PERIOD: Duration = Duration::from_secs(5);

pub(crate) async fn keep_small() {
    loop {
        tokio::time::sleep(PERIOD).await;
        stillwell_net::release_free_pages();
    }
}
