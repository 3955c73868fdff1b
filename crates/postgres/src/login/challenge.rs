//! Asking a client to prove who it is.

use std::sync::Arc;

use stillwell_runtime::net::Stream;

use super::Halt;
use super::credential::{Credential, Md5Hash, same_secret};
use super::scram::{self, Acceptor, Hello, Keys, Purpose, Verifier};
use super::users::{Entry, Users};
use crate::failure::Failure;
use crate::wire::tag::{authentication, client};
use crate::wire::{Channel, Conduit, Fields, Message, to_client};

/// One client's turn to prove that it is `user`. Each method gives what the proof has shown to be
/// that user's credential.
pub(crate) struct Challenge<'a, 'b, S = Stream> {
    pub(crate) channel: &'a mut Channel<'b, S>,
    pub(crate) user: &'a [u8],
}

type Proved = Result<Arc<Credential>, Halt>;

impl<S: Conduit> Challenge<'_, '_, S> {
    pub(crate) async fn password(&mut self, entry: Entry) -> Proved {
        let password = self.ask_password().await?;
        let right = match entry {
            Entry::Verifier(verifier) => {
                let keys = Keys::derive(&password, verifier.salting.clone(), Purpose::Check);
                verifier.accepts(&self.channel.unless_closed(keys).await?)
            }
            Entry::Credential(known) => match &*known {
                Credential::Md5(hash) => {
                    same_secret(hash.as_bytes(), Md5Hash::of(&password, self.user).as_bytes())
                }
                known => known.cleartext().is_some_and(|known| same_secret(known, &password)),
            },
        };
        self.verdict(right.then(|| Arc::new(Credential::password(&password))))
    }

    /// Falls up to SCRAM for a user whose entry is a verifier, as the server does.
    pub(crate) async fn md5(&mut self, entry: Entry, users: &Users) -> Proved {
        let Entry::Credential(known) = entry else {
            return self.scram(entry, users).await;
        };
        let salt: [u8; 4] = rand::random();
        let answer = self.ask(authentication::MD5, &salt).await?;
        let answer = Fields(&answer.body).text()?;
        let expected = known.md5(self.user).map(|hash| hash.salted(salt));
        let right = expected.is_some_and(|expected| same_secret(expected.as_bytes(), answer));
        self.verdict(right.then_some(known))
    }

    pub(crate) async fn scram(&mut self, entry: Entry, users: &Users) -> Proved {
        let salting = match &entry {
            Entry::Verifier(verifier) => verifier.salting.clone(),
            Entry::Credential(_) => users.salting(self.user),
        };
        let end_point = self.channel.stream.server_end_point().map(<[u8]>::to_vec);
        let first = self.ask(authentication::SASL, scram::offer(end_point.is_some())).await?;
        let mut fields = Fields(&first.body);
        let mechanism = fields.text()?;
        let later;
        let hello = match (fields.value(), fields.rest()) {
            (Ok(Some(hello)), []) => hello,
            // The initial response is optional, and an empty challenge then asks for it.
            (Ok(None), []) => {
                later = self.ask(authentication::SASL_CONTINUE, b"").await?;
                &later.body
            }
            _ => return Err(Failure::client_protocol("expected a SCRAM initial response").into()),
        };
        let hello = Hello::parse(mechanism, hello, end_point.as_deref()).map_err(invalid)?;
        let (acceptor, challenge) = Acceptor::new(&hello, &salting, &scram::random_nonce());
        let proof = self.ask(authentication::SASL_CONTINUE, challenge.as_bytes()).await?;
        let is_spared = matches!(&entry, Entry::Credential(known) if !known.is_slow_for(&salting));
        let (verifier, known) = match entry {
            Entry::Verifier(verifier) => (verifier, None),
            // An md5 hash gives no keys, so it can't be used here.
            Entry::Credential(known) => {
                match self.channel.unless_closed(known.scram(&salting, Purpose::Check)).await? {
                    Some(keys) => (keys.verifier(), Some(known)),
                    None => (Verifier::unsatisfiable(salting.clone()), None),
                }
            }
        };
        let Some((keys, last)) = acceptor.finish(&proof.body, &verifier).map_err(invalid)? else {
            // An unknown user's password is stretched each time, so a quick refusal would name a real one.
            if is_spared {
                self.channel.unless_closed(Keys::derive(b"", salting, Purpose::Check)).await?;
            }
            return self.verdict(None);
        };
        to_client::authentication(
            &mut self.channel.outbox,
            authentication::SASL_FINAL,
            last.as_bytes(),
        );
        Ok(known.unwrap_or_else(|| Arc::new(Credential::Scram(keys))))
    }

    /// Asks for the password in the clear, and doesn't check it. An empty one is always wrong.
    pub(crate) async fn ask_password(&mut self) -> Result<Vec<u8>, Halt> {
        let answer = self.ask(authentication::CLEARTEXT, b"").await?;
        match Fields(&answer.body).text()? {
            b"" => Err(Failure::wrong_password(self.user).into()),
            password => Ok(password.to_vec()),
        }
    }

    async fn ask(&mut self, kind: u32, data: &[u8]) -> Result<Message, Halt> {
        to_client::authentication(&mut self.channel.outbox, kind, data);
        let answer = self.channel.receive().await?;
        match answer.tag {
            client::PASSWORD => Ok(answer),
            client::TERMINATE => Err(Halt::Quietly),
            tag => {
                let message = format!("expected a password response, got message type {tag}");
                Err(Failure::client_protocol(message).into())
            }
        }
    }

    fn verdict(&self, proved: Option<Arc<Credential>>) -> Proved {
        proved.ok_or_else(|| Failure::wrong_password(self.user).into())
    }
}

fn invalid(error: scram::Invalid) -> Failure {
    Failure::client_protocol(error.to_string())
}
