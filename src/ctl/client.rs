//! Finding the admin listener, and asking it one thing.

use std::time::Duration;
use std::{env, fmt, io};

use anyhow::{Context, Result};
use http_body_util::BodyExt;
use hyper::body::Bytes;
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, HOST};
use hyper::{Method, Request, StatusCode};
use hyper_util::rt::TokioIo;
use serde_json::Value;
use stillwell_config::{Address, Config, Secret};
use stillwell_runtime::operations::Command;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, UnixStream};

use super::{Arguments, views};
use crate::quick::{ADMIN_PORT, addresses};

const DEFAULT_ADDRESS: &str = "/run/stillwell/admin.sock";
/// For an answer, beyond the time that its command is told to wait.
const PATIENCE: Duration = Duration::from_secs(30);

pub(super) struct Client {
    address: Address,
    token: Option<Secret>,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Exit {
    Refused = 1,
    NoAnswer = 3,
    TimedOut = 4,
    NotPermitted = 5,
}

#[derive(Debug)]
pub(super) struct Failure {
    pub(super) exit: Exit,
    message: String,
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&views::lines(&self.message))
    }
}

impl std::error::Error for Failure {}

impl Client {
    /// What is on the command line comes before what is in the environment.
    pub(super) fn find(arguments: &Arguments) -> Result<Self> {
        let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
        let parse = |text: &str| addresses::listener(text, ADMIN_PORT);
        let mut table = None;
        if let Some(file) = &arguments.config {
            let lacks = || format!("{} has no [admin] table", file.display());
            table = Some(Config::load(file).map_err(unreadable)?.admin.with_context(lacks)?);
        }
        let configured = table.iter().flat_map(|admin| &admin.addresses);
        let configured = configured.min_by_key(|address| address.port().is_some());
        let address = match (&arguments.admin, configured, variable("STILLWELL_ADMIN")) {
            (Some(text), ..) => parse(text).context("--admin")?,
            (None, Some(address), _) => address.clone(),
            (None, None, Some(text)) => parse(&text).context("$STILLWELL_ADMIN")?,
            (None, None, None) => parse(DEFAULT_ADDRESS)?,
        };
        let token = (arguments.token_file.as_deref().map(Secret::load).transpose()?)
            .or_else(|| table?.token)
            .or_else(|| variable("STILLWELL_ADMIN_TOKEN").map(Secret::new));
        Ok(Self { address, token })
    }

    pub(super) fn get(&self, route: &str) -> Result<Value> {
        self.ask(Method::GET, route, String::new(), PATIENCE)
    }

    pub(super) fn run(&self, command: &Command) -> Result<Value> {
        let wait = match command {
            Command::Pause { timeout, .. } => timeout.0,
            Command::Drain { wait, .. } | Command::Reconnect { wait, .. } => {
                wait.unwrap_or_default().0
            }
            // The process has its own deadlines for these.
            Command::Upgrade {} | Command::Stop {} => Duration::MAX,
            _ => Duration::ZERO,
        };
        let body = serde_json::to_string(command)?;
        self.ask(Method::POST, "commands", body, wait.saturating_add(PATIENCE))
    }

    fn ask(&self, method: Method, route: &str, body: String, patience: Duration) -> Result<Value> {
        let mut request = Request::builder().method(method).uri(format!("/api/{route}"));
        request = request.header(HOST, "localhost").header(CONTENT_TYPE, "application/json");
        if let Some(token) = self.token.as_ref().filter(|_| self.address.port().is_some()) {
            request = request.header(AUTHORIZATION, format!("Bearer {}", token.expose()));
        }
        let request = request.body(body).context("the token cannot be sent in a header")?;
        let executor = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let answer = executor.block_on(async {
            let late = |_| Err(self.no_answer(&io::ErrorKind::TimedOut));
            tokio::time::timeout(patience, self.send(request)).await.unwrap_or_else(late)
        });
        let (status, body) = answer?;
        Ok(self.read(status, &body)?)
    }

    async fn send(&self, request: Request<String>) -> Result<(StatusCode, Bytes), Failure> {
        let unreachable = |error| self.unreachable(&error);
        let answer = match &self.address {
            Address::Unix(path) => {
                exchange(UnixStream::connect(path).await.map_err(unreachable)?, request).await
            }
            address => {
                let stream = TcpStream::connect(address.to_string()).await.map_err(unreachable)?;
                exchange(stream, request).await
            }
        };
        answer.map_err(|error| self.no_answer(&error))
    }

    fn read(&self, status: StatusCode, body: &[u8]) -> Result<Value, Failure> {
        let stranger = || self.no_answer(&format!("what is there is no admin listener ({status})"));
        let answer: Value = serde_json::from_slice(body).map_err(|_| stranger())?;
        if status.is_success() {
            return Ok(answer);
        }
        let message = answer["error"].as_str().ok_or_else(stranger)?;
        let mut message = without_label(message).to_owned();
        if status == StatusCode::UNAUTHORIZED && self.token.is_none() {
            message += "\nhelp: give it by --token-file or $STILLWELL_ADMIN_TOKEN";
        }
        let exit = match status {
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => Exit::NotPermitted,
            StatusCode::GATEWAY_TIMEOUT => Exit::TimedOut,
            _ => Exit::Refused,
        };
        Err(Failure { exit, message })
    }

    fn unreachable(&self, error: &io::Error) -> Failure {
        let (exit, help) = if error.kind() == io::ErrorKind::PermissionDenied {
            (Exit::NotPermitted, "run this as the socket's owner, or as a member of its group")
        } else {
            let help = "is it running, with this `address` in its [admin] table? \
                        Name another by --admin, --config or $STILLWELL_ADMIN";
            (Exit::NoAnswer, help)
        };
        let message = format!("cannot reach Stillwell at {}: {error}\nhelp: {help}", self.address);
        Failure { exit, message }
    }

    fn no_answer(&self, cause: &dyn fmt::Display) -> Failure {
        let message = format!("no answer from Stillwell at {}: {cause}", self.address);
        Failure { exit: Exit::NoAnswer, message }
    }
}

/// A file's diagnostics begin with the word that any failure is reported with.
fn without_label(message: &str) -> &str {
    message.strip_prefix("error: ").unwrap_or(message)
}

/// The process runs on with what it last loaded, and is most wanted just when its file is bad.
fn unreadable(diagnostics: impl fmt::Display) -> Failure {
    let diagnostics = diagnostics.to_string();
    let message = format!(
        "{}\nhelp: Stillwell was not asked; to reach it without this file, give --admin for --config",
        without_label(&diagnostics).trim_end()
    );
    Failure { exit: Exit::Refused, message }
}

async fn exchange(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    request: Request<String>,
) -> hyper::Result<(StatusCode, Bytes)> {
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    let response = sender.send_request(request).await?;
    Ok((response.status(), response.into_body().collect().await?.to_bytes()))
}
