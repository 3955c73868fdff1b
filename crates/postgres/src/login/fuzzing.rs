//! Both ends of a login, against a peer in memory.

use std::sync::{Arc, LazyLock};

use stillwell_config::tls::ChannelBinding;
use stillwell_config::{Secret, postgres as config};
use stillwell_runtime::net::Buffer;

use super::challenge::Challenge;
use super::credential::Md5Hash;
pub(crate) use super::lookup::fuzzing::user_lookup;
pub(crate) use super::scram::fuzzing::{acceptor, prover, stored_secret};
use super::server::{Request, ServerLogin};
use super::startup::{Packet, Startup};
use super::users::Entry;
use super::{Credential, Names, Users, scram};
use crate::failure::Severity;
use crate::fuzzing::{Input, Peer, at_once, split};
use crate::session;
use crate::wire::tag::{authentication, client, server};
use crate::wire::{Channel, Fields, NAME_LIMIT, Version, to_server};

const PASSWORD: &[u8] = b"pencil";

static USERS: LazyLock<Users> = LazyLock::new(|| {
    let salt_key = Some(Secret::new("salt"));
    Users::new(&config::Listener { salt_key, ..config::Listener::new(Vec::new(), "") })
});

/// With the lowest bit of the options, each line is given its length. What is read is what a server
/// would be told.
pub(crate) fn startup(input: Input<'_>) {
    let packet = |body: &[u8]| [&(body.len() as u32 + 4).to_be_bytes(), body].concat();
    let bytes =
        if input.has(0) { input.lines().flat_map(packet).collect() } else { input.text.to_vec() };
    let mut client = Peer::new(vec![bytes.clone()], input.cuts);
    let (mut channel, mut rest) = (Channel::new(&mut client), &bytes[..]);
    while let Ok(body) = at_once(channel.receive_packet()) {
        rest = rest.strip_prefix(&*packet(&body)).expect("the next packet");
        let mut out = Buffer::new();
        match Packet::parse(&body) {
            Ok(Packet::Startup(startup)) => check_startup(&startup),
            Ok(Packet::Cancel(Some(key), _)) => {
                to_server::cancel_request(&mut out, &key);
                assert!(out[8..] == body[4..] && (12..=264).contains(&body.len()));
            }
            Ok(_) => {}
            Err(failure) => {
                failure.write(Severity::Fatal, &mut out);
                assert!(matches!(split(&out), (frames, []) if frames.len() == 1));
                assert!(!failure.to_string().contains(char::is_control));
            }
        }
    }
}

fn check_startup(startup: &Startup) {
    let Startup { names, settings, version, .. } = startup;
    assert!([&names.user, &names.database].iter().all(|it| (1..=NAME_LIMIT).contains(&it.len())));
    assert!((Version::OLDEST..=Version::LATEST).contains(version));
    session::fuzzing::check_replay(settings);
    let is_special = |(name, value): (&[u8], &[u8])| {
        matches!(name, b"user" | b"database" | b"options" | b"replication")
            || name.starts_with(b"_pq_.")
            || str::from_utf8(value).is_err()
    };
    if !settings.iter().any(is_special) {
        let own = [(&b"user"[..], &*names.user), (b"database", &names.database)];
        let mut out = Buffer::new();
        to_server::startup(&mut out, *version, own.into_iter().chain(settings.iter()));
        let Ok(Packet::Startup(again)) = Packet::parse(&out[4..]) else { panic!("it is refused") };
        assert_eq!((&again.names, &again.settings), (names, settings));
    }
}

/// An input can't know a salt or a nonce, so only the password itself may let it in.
pub(crate) fn passwords(input: Input<'_>) {
    let (messages, user) = (input.messages(), &b"user"[..]);
    let bytes = messages.concat();
    let mut client = Peer::new(messages, input.cuts);
    client.is_tls = input.has(2);
    let mut challenge = Challenge { channel: &mut Channel::new(&mut client), user };
    let known = Entry::Credential(Arc::new(match input.has(3) {
        true => Credential::Md5(Md5Hash::of(PASSWORD, user)),
        false => Credential::password(PASSWORD),
    }));
    let is_admitted = match input.options % 4 {
        0 => at_once(challenge.password(known)),
        1 => at_once(challenge.md5(known, &USERS)),
        _ => at_once(challenge.scram(Entry::Verifier(scram::fuzzing::keys().verifier()), &USERS)),
    }
    .is_ok();
    match split(&bytes).0.first().filter(|_| input.options.is_multiple_of(4)) {
        Some((client::PASSWORD, b"pencil\0")) => assert!(is_admitted),
        Some((client::PASSWORD, body)) if body.starts_with(b"pencil\0") => {}
        _ => assert!(!is_admitted),
    }
    let (asked, rest) = split(&client.received);
    assert!(rest.is_empty() && asked.iter().all(|&(tag, _)| tag == server::AUTHENTICATION));
}

/// A server is shown the password only if it asks for just that, and is believed only if it has said
/// that the login is good and has left out no step.
pub(crate) fn server_login(input: Input<'_>) {
    let messages = input.messages();
    let bytes = messages.concat();
    let mut peer = Peer::new(messages, input.cuts);
    peer.is_tls = input.has(0);
    let (names, credentials) = (Names::default(), [Arc::new(Credential::password(PASSWORD))]);
    let request = Request { must_challenge: input.has(1), ..Request::new(&names, &credentials) };
    let binding = if input.has(2) { ChannelBinding::Require } else { ChannelBinding::Prefer };
    let mut login = ServerLogin::new(&mut peer, &request, binding);
    let welcome = at_once(async {
        let challenge = login.start(Version::LATEST).await?;
        login.finish(challenge).await
    });
    let requests = split(&bytes).0.into_iter().filter(|&(tag, _)| tag == server::AUTHENTICATION);
    let kinds: Vec<_> = requests.map_while(|(_, body)| Fields(body).u32().ok()).take(2).collect();
    if memchr::memmem::find(&peer.received, b"pencil\0").is_some() {
        assert!(kinds[0] == authentication::CLEARTEXT && binding != ChannelBinding::Require);
    }
    match welcome {
        Ok(welcome) => {
            assert!(binding != ChannelBinding::Require);
            assert!(match kinds[..] {
                [authentication::OK, ..] => !request.must_challenge,
                [authentication::CLEARTEXT | authentication::MD5, authentication::OK] => true,
                _ => false,
            });
            assert!(split(welcome.reports.messages()).1.is_empty());
        }
        Err(failure) => assert_eq!(failure.sqlstate().len(), 5),
    }
}
