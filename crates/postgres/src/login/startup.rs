//! The first packet of a connection.

use std::mem;

use crate::cancel::Origin;
use crate::failure::{Failure, Reason};
use crate::replication::Kind;
use crate::settings::Settings;
use crate::wire::{
    CANCEL_REQUEST, CancelKey, Fields, GSS_REQUEST, Malformed, PEER_CANCEL_REQUEST, SSL_REQUEST,
    Version, cut_name,
};

pub(crate) enum Packet {
    Startup(Startup),
    /// With no key if it is of a size that the protocol does not allow.
    Cancel(Option<CancelKey>, Origin),
    SslRequest,
    GssRequest,
}

/// Who logs in where. Server connections with the same names are interchangeable.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Names {
    pub(crate) database: Vec<u8>,
    pub(crate) user: Vec<u8>,
}

#[derive(Debug)]
pub(crate) struct Startup {
    pub(crate) names: Names,
    pub(crate) settings: Settings,
    pub(crate) replication: Option<Kind>,
    /// The one that will be spoken.
    pub(crate) version: Version,
    /// The protocol options to decline, if the client asked for any, or for a later version.
    pub(crate) negotiate: Option<Vec<Vec<u8>>>,
}

impl Packet {
    pub(crate) fn parse(body: &[u8]) -> Result<Self, Failure> {
        let mut fields = Fields(body);
        match fields.u32().map_err(bad_layout)? {
            SSL_REQUEST => Ok(Self::SslRequest),
            GSS_REQUEST => Ok(Self::GssRequest),
            CANCEL_REQUEST => Ok(Self::Cancel(CancelKey::parse(fields).ok(), Origin::Client)),
            PEER_CANCEL_REQUEST => Ok(Self::Cancel(CancelKey::parse(fields).ok(), Origin::Peer)),
            version if version >> 16 == 3 => {
                Startup::parse(Version(version), fields).map(Self::Startup)
            }
            version => {
                let (major, minor) = (version >> 16, version & 0xffff);
                let message = format!("unsupported frontend protocol {major}.{minor}");
                Err(Failure::new(Reason::Unsupported, message)
                    .with_hint("Use a client that speaks version 3 of the PostgreSQL protocol."))
            }
        }
    }
}

impl Startup {
    fn parse(version: Version, fields: Fields<'_>) -> Result<Self, Failure> {
        let mut startup = Self {
            names: Names::default(),
            settings: Settings::default(),
            replication: None,
            version: version.min(Version::LATEST),
            negotiate: (version > Version::LATEST).then(Vec::new),
        };
        let pairs = pairs(fields).map_err(bad_layout)?;
        // As on the server, a parameter of its own overrides the same name in `options`.
        if let Some((_, options)) = pairs.iter().rfind(|(name, _)| name == b"options") {
            read_options(options, &mut startup.settings)?;
        }
        for (name, value) in pairs {
            match name {
                b"user" => startup.names.user = cut_name(value).to_vec(),
                b"database" => startup.names.database = cut_name(value).to_vec(),
                b"options" => {}
                b"replication" => startup.replication = replication(value)?,
                // The server cleans this one rather than refuse it, but can't be sent it uncleaned.
                b"application_name" if str::from_utf8(value).is_err() => {
                    startup.settings.push(name, String::from_utf8_lossy(value).as_bytes());
                }
                _ if name.starts_with(b"_pq_.") => {
                    startup.negotiate.get_or_insert_default().push(name.to_vec());
                }
                _ => startup.settings.push(name, value),
            }
        }
        if startup.names.user.is_empty() {
            let message = "no PostgreSQL user name specified in startup packet";
            return Err(Failure::client_protocol(message).with_sqlstate("28000"));
        }
        if startup.names.database.is_empty() {
            startup.names.database.clone_from(&startup.names.user);
        }
        Ok(startup)
    }
}

type Pair<'a> = (&'a [u8], &'a [u8]);

fn pairs(mut fields: Fields<'_>) -> Result<Vec<Pair<'_>>, Malformed> {
    let mut pairs = Vec::new();
    loop {
        match fields.text()? {
            b"" if fields.rest().is_empty() => return Ok(pairs),
            b"" => return Err(Malformed),
            name => pairs.push((name, fields.text()?)),
        }
    }
}

fn replication(value: &[u8]) -> Result<Option<Kind>, Failure> {
    match &*value.to_ascii_lowercase() {
        _ if value == b"database" => Ok(Some(Kind::Logical)),
        b"1" | b"t" | b"true" | b"y" | b"yes" | b"on" => Ok(Some(Kind::Physical)),
        b"0" | b"f" | b"false" | b"n" | b"no" | b"off" => Ok(None),
        _ => Err(Failure::new(Reason::BadSetting, "invalid value for parameter \"replication\"")
            .with_hint("Write true, false or database.")),
    }
}

/// Takes `-c name=value`, `-cname=value` and `--name=value`.
fn read_options(options: &[u8], settings: &mut Settings) -> Result<(), Failure> {
    let words = split_words(options);
    let mut words = words.iter().map(Vec::as_slice);
    while let Some(word) = words.next() {
        let assignment = match word {
            b"-c" => words.next().unwrap_or_default(),
            [b'-', b'c' | b'-', rest @ ..] => rest,
            _ => b"",
        };
        let Some(equals @ 1..) = memchr::memchr(b'=', assignment) else {
            let word =
                String::from_utf8_lossy(if assignment.is_empty() { word } else { assignment });
            return Err(Failure::new(
                Reason::BadSetting,
                format!("invalid startup option: {word}"),
            )
            .with_sqlstate("42601")
            .with_hint("Write each option as -c name=value or --name=value."));
        };
        let underscored = |&byte| if byte == b'-' { b'_' } else { byte };
        let name: Vec<u8> = assignment[..equals].iter().map(underscored).collect();
        settings.push(&name, &assignment[equals + 1..]);
    }
    Ok(())
}

/// Splits at white space. A backslash makes the next byte ordinary.
fn split_words(text: &[u8]) -> Vec<Vec<u8>> {
    let (mut words, mut word, mut bytes) = (Vec::new(), Vec::new(), text.iter());
    while let Some(&byte) = bytes.next() {
        match byte {
            b'\\' => word.extend(bytes.next()),
            b' ' | b'\t'..=b'\r' => words.push(mem::take(&mut word)),
            _ => word.push(byte),
        }
    }
    words.push(word);
    words.retain(|word| !word.is_empty());
    words
}

fn bad_layout(Malformed: Malformed) -> Failure {
    Failure::client_protocol("invalid startup packet layout")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::wire::NAME_LIMIT;

    fn parse(pairs: &[u8]) -> Result<Startup, Failure> {
        Startup::parse(Version::OLDEST, Fields(pairs))
    }

    #[test]
    fn options_come_first_with_their_escapes_undone() {
        let startup =
            parse(b"user\0u\0A\0z\0options\0 -c a=b\\ c  -cd=\\\\ --e-f=g-h=i\0\0").unwrap();
        let expected: [Pair<'_>; 4] =
            [(b"a", b"b c"), (b"d", b"\\"), (b"e_f", b"g-h=i"), (b"a", b"z")];
        assert_eq!(startup.settings.iter().collect::<Vec<_>>(), expected);
        assert_eq!(startup.names.database, b"u");
    }

    #[test]
    fn each_faulty_packet_gets_its_sqlstate() {
        for (pairs, sqlstate) in [
            (&b"user\0u\0"[..], "08P01"),
            (b"user\0u\0\0more", "08P01"),
            (b"database\0d\0\0", "28000"),
            (b"user\0u\0options\0-c\0\0", "42601"),
            (b"user\0u\0options\0-c name\0\0", "42601"),
            (b"user\0u\0options\0-F\0\0", "42601"),
            (b"user\0u\0replication\0maybe\0\0", "22023"),
        ] {
            assert_eq!(parse(pairs).unwrap_err().sqlstate(), sqlstate);
        }
    }

    proptest! {
        #[test]
        fn names_are_within_bounds_whatever_is_sent(
            pairs in "((user|database|options|x)\0[-c= \\\\a]{0,80}\0){0,4}\0?",
        ) {
            if let Ok(Startup { names, .. }) = parse(pairs.as_bytes()) {
                prop_assert!((1..=NAME_LIMIT).contains(&names.user.len()));
                prop_assert!((1..=NAME_LIMIT).contains(&names.database.len()));
            }
        }
    }
}
