//! The commands that only the main thread can carry out.

use tokio::sync::{Mutex, mpsc, oneshot};

use super::Refusal;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ProcessCommand {
    Reload,
    /// Changes one setting of the foreign file that a listener comes from, until the next reload.
    Set {
        listener: String,
        name: String,
        value: String,
    },
    Upgrade,
    Stop,
}

/// Takes what was done, or why nothing was.
pub type Reply = oneshot::Sender<Result<String, String>>;

pub(super) struct Requests {
    sender: mpsc::Sender<(ProcessCommand, Reply)>,
    receiver: Mutex<mpsc::Receiver<(ProcessCommand, Reply)>>,
}

impl Requests {
    pub(super) fn new() -> Self {
        let (sender, receiver) = mpsc::channel(1);
        Self { sender, receiver: receiver.into() }
    }

    pub(super) async fn ask(&self, command: ProcessCommand) -> Result<String, Refusal> {
        let (reply, answer) = oneshot::channel();
        let _ = self.sender.send((command, reply)).await;
        let answer = answer.await.unwrap_or_else(|_| Err("the process is stopping".to_owned()));
        answer.map_err(Refusal::Failed)
    }

    pub(super) async fn next(&self) -> (ProcessCommand, Reply) {
        self.receiver.lock().await.recv().await.expect("the sender lasts as long as the receiver")
    }
}
