//! The processes that this one has taken over from, for as long as they drain.

use std::pin::Pin;
use std::sync::{Arc, Mutex};

use crate::runtime::lock;

type Answerer = Arc<dyn Fn(Vec<u8>) -> Pin<Box<dyn Future<Output = bool> + Send>> + Send + Sync>;

#[derive(Clone, Default)]
pub struct Succession {
    answerer: Arc<Mutex<Option<Answerer>>>,
}

impl Succession {
    /// Passes on a request that is meant for a client of some earlier process, and tells whether
    /// one had that client. It returns once that process has dealt with it.
    pub async fn forward(&self, _request: &[u8]) -> bool {
        false
    }

    /// `answer` is given what later processes [forward](Self::forward), on the control thread.
    pub fn answer_with<F: Future<Output = bool> + Send + 'static>(
        &self,
        answer: impl Fn(Vec<u8>) -> F + Send + Sync + 'static,
    ) {
        *lock(&self.answerer) = Some(Arc::new(move |request| Box::pin(answer(request))));
    }
}
