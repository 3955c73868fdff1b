//! The end that checks a proof.

use base64::Engine;

use super::{
    BASE64, BOUND, BOUND_MECHANISM, Invalid, Keys, MECHANISM, Salting, UNBOUND, UNOFFERED,
    Verifier, as_text, attribute, check_nonce, decode_key, sign, xor,
};

/// The client's first message.
pub(crate) struct Hello<'a> {
    /// What the proof must repeat.
    binding: String,
    bare: &'a str,
    nonce: &'a str,
}

impl<'a> Hello<'a> {
    /// `end_point` is what binding was offered for, if it was.
    pub(crate) fn parse(
        mechanism: &[u8],
        message: &'a [u8],
        end_point: Option<&[u8]>,
    ) -> Result<Self, Invalid> {
        let text = as_text(message)?;
        let (header, bound_to) = match (mechanism, end_point) {
            (BOUND_MECHANISM, Some(end_point)) => (BOUND, end_point),
            (MECHANISM, None) if text.starts_with(UNOFFERED) => (UNOFFERED, &[][..]),
            (MECHANISM, _) if text.starts_with(UNOFFERED) => {
                return Err(Invalid("the offer of channel binding did not reach the client"));
            }
            (MECHANISM, _) => (UNBOUND, &[][..]),
            _ => return Err(Invalid("the mechanism was not offered")),
        };
        let bare = text.strip_prefix(header).ok_or(Invalid(
            "it names an authorization identity, or a channel binding that does not fit its mechanism",
        ))?;
        let mut parts = bare.split(',');
        // As on the server, the name in the startup packet counts and this one doesn't.
        attribute(&mut parts, "n=")?;
        Ok(Self {
            binding: BASE64.encode([header.as_bytes(), bound_to].concat()),
            bare,
            nonce: check_nonce(attribute(&mut parts, "r=")?)?,
        })
    }
}

/// Waits for the client's proof.
pub(crate) struct Acceptor {
    binding: String,
    nonce: String,
    transcript: String,
}

impl Acceptor {
    /// Also gives the challenge to send.
    pub(crate) fn new(hello: &Hello<'_>, salting: &Salting, our_nonce: &str) -> (Self, String) {
        let nonce = [hello.nonce, our_nonce].concat();
        let (salt, iterations) = (BASE64.encode(&salting.salt), salting.iterations.to_string());
        let challenge = ["r=", &nonce, ",s=", &salt, ",i=", &iterations].concat();
        let transcript = [hello.bare, ",", &challenge].concat();
        (Self { binding: hello.binding.clone(), nonce, transcript }, challenge)
    }

    /// If the proof is right: the client's keys, which it reveals, and the last message to send.
    pub(crate) fn finish(
        self,
        message: &[u8],
        verifier: &Verifier,
    ) -> Result<Option<(Keys, String)>, Invalid> {
        let (claims, last) = as_text(message)?.rsplit_once(',').unwrap_or_default();
        let proof = last.strip_prefix("p=").ok_or(Invalid("it has no proof"))?;
        let mut parts = claims.split(',');
        if attribute(&mut parts, "c=")? != self.binding {
            return Err(Invalid("the channel binding is not for this connection"));
        }
        if attribute(&mut parts, "r=")? != self.nonce {
            return Err(Invalid("the nonce has changed"));
        }
        let transcript = [&self.transcript, ",", claims].concat();
        let keys = Keys {
            salting: verifier.salting.clone(),
            client_key: xor(
                &decode_key(proof)?,
                &sign(&verifier.stored_key, transcript.as_bytes()),
            ),
            server_key: verifier.server_key,
        };
        let signature = BASE64.encode(sign(&verifier.server_key, transcript.as_bytes()));
        Ok(verifier.accepts(&keys).then(|| (keys, ["v=", &signature].concat())))
    }
}
