//! PgBouncer's commands, as the runtime's.

use std::time::Duration;

use stillwell_runtime::operations::{Command, Operations, Refusal, Seconds, Target};

use super::Asker;
use super::statement::{Order, Verb};
use crate::PROTOCOL;
use crate::failure::{Failure, Reason};

/// For those that wait. It is half of the default `queue_timeout`, so that a pause which can't be
/// completed is given up before the clients that it holds are.
const PATIENCE: Seconds = Seconds(Duration::from_secs(60));

pub(super) async fn run(
    operations: &Operations,
    order: Order,
    asker: &Asker,
) -> Result<(), Failure> {
    let by = format!("{} in the console of {}", asker.user, asker.listener);
    let run = async |command| operations.run(command, &by).await.map(drop).map_err(failure);
    let (verb, database) = match order {
        Order::On(verb, database) => (verb, database),
        Order::KillClient(client) => {
            // The console's admins are those of PostgreSQL's clients alone.
            let clients = operations.clients().await;
            if !clients.iter().any(|row| row.id == client && row.protocol == PROTOCOL) {
                return Err(failure(Refusal::Invalid(format!("there is no client {client}"))));
            }
            return run(Command::Kill { client }).await;
        }
        Order::Set(name, value) => {
            let outcome = operations.set(&asker.listener, [&name, &value], &by).await;
            return outcome.map(drop).map_err(|refusal| {
                let failure = Failure::new(Reason::ConsoleCommand, "SET failed");
                failure.with_sqlstate("08P01").with_detail(refusal.to_string())
            });
        }
        Order::Reload => return run(Command::Reload {}).await,
        Order::Shutdown => return run(Command::Stop {}).await,
    };
    let target = Target { protocol: Some(PROTOCOL.to_owned()), database, ..Target::default() };
    match verb {
        Verb::Pause => run(Command::Pause { target, timeout: PATIENCE }).await,
        Verb::Resume => run(Command::Resume { target }).await,
        Verb::Reconnect => run(Command::Reconnect { target, wait: None }).await,
        Verb::WaitClose => run(Command::Reconnect { target, wait: Some(PATIENCE) }).await,
        Verb::Disable => run(Command::Disable { target }).await,
        Verb::Enable => run(Command::Enable { target }).await,
        // The pause is complete once the killed have gone.
        Verb::Kill => {
            let pause = run(Command::Pause { target: target.clone(), timeout: PATIENCE });
            let (paused, killed) = tokio::join!(biased; pause, run(Command::KillAll { target }));
            paused.and(killed)
        }
    }
}

fn failure(refusal: Refusal) -> Failure {
    let sqlstate = match refusal {
        Refusal::Invalid(_) => "22023",
        Refusal::TimedOut(_) => "57014",
        Refusal::Failed(_) => "55000",
    };
    Failure::new(Reason::ConsoleCommand, refusal.to_string()).with_sqlstate(sqlstate)
}
