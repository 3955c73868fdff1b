//! `stillwell ctl`: a client of the admin listener's API.

mod arguments;
mod client;
mod views;

use std::process::ExitCode;

use anyhow::Result;
use serde_json::Value;
use stillwell_runtime::operations::{Command, Seconds, Target};

pub(crate) use self::arguments::Arguments;
use self::arguments::{Action, Home, OneServer, Pools, ServerOrDatabase, Wait};
use self::client::{Client, Failure};
use self::views::View;
use crate::output::{report, say};

enum Request {
    Show(View),
    Run(Command),
}

pub(crate) fn run(arguments: Arguments) -> ExitCode {
    let Err(error) = carry_out(arguments) else { return ExitCode::SUCCESS };
    report(&error);
    error.downcast_ref().map_or(ExitCode::FAILURE, |failure: &Failure| (failure.exit as u8).into())
}

fn carry_out(arguments: Arguments) -> Result<()> {
    let (client, wants_json) = (Client::find(&arguments)?, arguments.json);
    let request = request(arguments.action);
    let answer = match &request {
        Request::Show(view) => client.get(view.into()),
        Request::Run(command) => client.run(command),
    }?;
    say(match request {
        _ if wants_json => views::json(&answer),
        Request::Show(view) => view.render(&answer),
        Request::Run(_) => {
            views::lines(answer.get("message").and_then(Value::as_str).unwrap_or("done"))
        }
    });
    Ok(())
}

fn request(action: Action) -> Request {
    Request::Run(match action {
        Action::Status => return Request::Show(View::Status),
        Action::Explain => return Request::Show(View::Explain),
        Action::Listeners => return Request::Show(View::Listeners),
        Action::Clients => return Request::Show(View::Clients),
        Action::Pools => return Request::Show(View::Pools),
        Action::Connections => return Request::Show(View::Connections),
        Action::Servers => return Request::Show(View::Servers),
        Action::Overrides => return Request::Show(View::Overrides),
        Action::Reload => Command::Reload {},
        Action::Upgrade => Command::Upgrade {},
        Action::Stop => Command::Stop {},
        Action::Pause { pools, timeout } => {
            Command::Pause { target: pools.into(), timeout: Seconds(timeout) }
        }
        Action::Resume(pools) => Command::Resume { target: pools.into() },
        Action::Reconnect { pools, server, wait } => {
            Command::Reconnect { target: Target { server, ..pools.into() }, wait: wait.time() }
        }
        Action::Drain { server, wait } => {
            Command::Drain { target: server.into(), wait: wait.time() }
        }
        Action::Disable(what) => Command::Disable { target: what.into() },
        Action::Enable(what) => Command::Enable { target: what.into() },
        Action::Weight { server, weight } => Command::Weight { target: server.into(), weight },
        Action::Reset { server, home, database, .. } => {
            Command::Reset { target: Target { server, database, ..home.into() } }
        }
        Action::Kill { client: Some(client), .. } => Command::Kill { client },
        Action::Kill { home, server, database, user, .. } => {
            Command::KillAll { target: Target { server, database, user, ..home.into() } }
        }
    })
}

impl Wait {
    fn time(&self) -> Option<Seconds> {
        self.wait.then_some(Seconds(self.timeout))
    }
}

impl From<Pools> for Target {
    fn from(Pools { backend, database, user, protocol }: Pools) -> Self {
        Self { protocol, backend, server: None, database, user }
    }
}

impl From<Home> for Target {
    fn from(Home { backend, protocol }: Home) -> Self {
        Self { protocol, backend, ..Self::default() }
    }
}

impl From<OneServer> for Target {
    fn from(OneServer { server, home }: OneServer) -> Self {
        Self { server: Some(server), ..home.into() }
    }
}

impl From<ServerOrDatabase> for Target {
    fn from(ServerOrDatabase { server, database, home }: ServerOrDatabase) -> Self {
        Self { server, database, ..home.into() }
    }
}
