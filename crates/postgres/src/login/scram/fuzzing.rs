//! Each end of SCRAM against RFC 5802's formulas, which are written out again here.

use base64::Engine;
use sha2::{Digest, Sha256};

use super::{
    Acceptor, BASE64, BOUND_MECHANISM, Binding, Hello, ITERATIONS_LIMIT, Keys, MECHANISM, Prover,
    Salting, sign,
};
use crate::fuzzing::Input;
use crate::login::users::Entry;

const CLIENT_KEY: [u8; 32] = [1; 32];
const SERVER_KEY: [u8; 32] = [2; 32];
const END_POINT: &[u8] = b"end";

pub(in crate::login) fn keys() -> Keys {
    let salting = Salting { salt: b"salt".to_vec(), iterations: 1 };
    Keys { salting, client_key: CLIENT_KEY, server_key: SERVER_KEY }
}

/// The lines are a client's first message, its last without the proof, and a change to the right
/// proof. Nothing but that proof, for this nonce and this channel, is accepted.
pub(crate) fn acceptor(input: Input<'_>) {
    let [first, claims, change] = lines(input);
    let (is_bound, end_point) = (input.has(0), input.has(1).then_some(END_POINT));
    let mechanism = if is_bound { BOUND_MECHANISM } else { MECHANISM };
    let Ok(hello) = Hello::parse(mechanism, first, end_point) else { return };
    let parts: Vec<_> = first.splitn(3, |&byte| byte == b',').collect();
    let [flag, b"", bare] = parts[..] else { panic!("it takes an authorization identity") };
    assert!(match flag {
        b"p=tls-server-end-point" => is_bound && end_point.is_some(),
        b"y" => !is_bound && end_point.is_none(),
        _ => !is_bound && flag == b"n",
    });
    let (acceptor, challenge) = Acceptor::new(&hello, &keys().salting, "ours");
    let transcript = [bare, challenge.as_bytes(), claims].join(&b',');
    let right = proof(&transcript);
    let given = changed(&right, change);
    let finished = acceptor.finish(&[claims, b",p=", &given].concat(), &keys().verifier());

    let bound_to = if is_bound { END_POINT } else { b"" };
    let binding = format!("c={}", BASE64.encode([flag, b",,", bound_to].concat()));
    let nonce = [bare.split(|&byte| byte == b',').nth(1).unwrap_or_default(), b"ours"].concat();
    let is_faithful = str::from_utf8(claims).is_ok()
        && claims.split(|&byte| byte == b',').take(2).eq([binding.as_bytes(), &nonce]);
    match finished {
        Ok(Some((revealed, last))) => {
            assert!(is_faithful && given == right && revealed.client_key == CLIENT_KEY);
            assert_eq!(last.as_bytes(), signature(&transcript));
        }
        _ => assert!(!is_faithful || given != right),
    }
}

/// The lines are a server's challenge, and a change to the right signature.
pub(crate) fn prover(input: Input<'_>) {
    let [challenge, change] = lines(input);
    let binding = [Binding::None, Binding::Unoffered, Binding::To(END_POINT)];
    let (prover, _) = Prover::new("", "ours".into(), binding[usize::from(input.options) % 3]);
    let Ok(challenged) = prover.challenged(challenge) else { return };
    assert!((1..=ITERATIONS_LIMIT).contains(&challenged.salting.iterations));
    assert!(matches!(challenge.strip_prefix(b"r=ours"), Some([next, ..]) if *next != b','));
    let (expected, message) = challenged.prove(&keys());
    let (claims, given) = message.rsplit_once(",p=").expect("a proof");
    let transcript = [b"n=,r=ours", challenge, claims.as_bytes()].join(&b',');
    assert_eq!(given.as_bytes(), proof(&transcript));
    let right = signature(&transcript);
    let last = changed(&right, change);
    let is_right = str::from_utf8(&last).is_ok()
        && last.split(|&byte| byte == b',').next() == Some(&right[..]);
    assert_eq!(expected.check(&last).is_ok(), is_right);
}

/// A text that begins like a verifier is never a password, and one that is read is read exactly.
pub(crate) fn stored_secret(input: Input<'_>) {
    let secret = input.text;
    match Entry::parse(b"user", secret) {
        Some(Entry::Verifier(verifier)) => {
            let [salt, stored, server] =
                [&verifier.salting.salt[..], &verifier.stored_key, &verifier.server_key]
                    .map(|bytes| BASE64.encode(bytes));
            assert!(secret.ends_with(format!(":{salt}${stored}:{server}").as_bytes()));
            assert!((1..=ITERATIONS_LIMIT).contains(&verifier.salting.iterations));
        }
        Some(Entry::Credential(_)) => {
            assert!(!secret.starts_with(b"SCRAM-SHA-256$"));
            let [own, other] = [secret, &[secret, b"x"].concat()]
                .map(|password| Keys::derive_here(password, keys().salting));
            assert!(own.verifier().accepts(&own) && !own.verifier().accepts(&other));
        }
        None => assert!(secret.starts_with(b"SCRAM-SHA-256$")),
    }
}

fn lines<const N: usize>(input: Input<'_>) -> [&[u8]; N] {
    let mut lines = input.lines();
    [(); N].map(|()| lines.next().unwrap_or_default())
}

/// By an exclusive or, which may run past its end.
fn changed(text: &[u8], change: &[u8]) -> Vec<u8> {
    let at = |bytes: &[u8], index: usize| bytes.get(index).copied().unwrap_or(0);
    (0..text.len().max(change.len())).map(|index| at(text, index) ^ at(change, index)).collect()
}

fn proof(transcript: &[u8]) -> Vec<u8> {
    let signature = sign(&Sha256::digest(CLIENT_KEY).into(), transcript);
    BASE64.encode(changed(&CLIENT_KEY, &signature)).into_bytes()
}

fn signature(transcript: &[u8]) -> Vec<u8> {
    format!("v={}", BASE64.encode(sign(&SERVER_KEY, transcript))).into_bytes()
}
