//! The format of pgpool-II's `pool_passwd`, and the passwords that its `pg_enc` encrypts.
//!
//! A diagnostic gives the line's number and never its text, any of which may be a password.

use std::collections::BTreeMap;
use std::path::Path;

use aes::Aes256;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use cbc::cipher::block_padding::Pkcs7;
use cbc::cipher::{BlockModeDecrypt, KeyIvInit};
use sha1::{Digest, Sha1};

use crate::postgres::UsersFile;
use crate::text::Text;
use crate::{Diagnostic, Diagnostics, Secret};

pub(crate) const ENCRYPTED: &str = "AES";
pub(crate) const PLAIN: &str = "TEXT";

/// The key to encrypted passwords, or a phrase on why there is none.
pub(crate) type Key = Result<Secret, String>;

/// As in pgpool-II, the first line for a user is the one that counts. `key` is asked for only if an
/// entry needs it.
pub(crate) fn parse(
    path: &Path,
    text: &Text,
    key: impl Fn() -> Key,
) -> Result<UsersFile, Diagnostics> {
    let (mut entries, mut problems) = (BTreeMap::new(), Vec::new());
    let key = std::cell::LazyCell::new(key);
    for (line, number) in text.content.lines().map(str::trim_start).zip(1..) {
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let read = match entry(line) {
            _ if text.is_garbled(line) => Err("the line is not valid UTF-8".to_owned()),
            Ok((user, secret)) => reveal(&secret, || (*key).clone()).map(|it| (user, it)),
            Err(fault) => Err(fault.to_owned()),
        };
        match read {
            Ok((user, secret)) => drop(entries.entry(user).or_insert(secret)),
            // A missing or wrong key is one fault, however many lines need it.
            Err(fault) if problems.iter().any(|it: &Diagnostic| it.message == fault) => {}
            Err(fault) => problems.push(Diagnostic::new(path, Some(number), fault)),
        }
    }
    if problems.is_empty() {
        Ok(UsersFile { path: path.to_owned(), entries })
    } else {
        Err(Diagnostics(problems))
    }
}

/// The first line of a file.
pub(crate) fn read_key(path: &Path) -> Key {
    let text = Text::read(path).map_err(|error| format!("{path:?} cannot be read: {error}"))?;
    match text.content.lines().next() {
        None | Some("") => Err(format!("{path:?} is empty")),
        Some(line) if text.is_garbled(line) => Err(format!("{path:?} is not valid UTF-8")),
        Some(line) => Ok(Secret::new(line)),
    }
}

/// `text` is what follows [`ENCRYPTED`]. The error continues a sentence about the password.
pub(crate) fn decrypt(text: &str, key: Key) -> Result<Secret, String> {
    let key = key.map_err(|why| format!("needs its key, but {why}"))?;
    let mut bytes = BASE64_STANDARD.decode(text).map_err(|_| "is not in base64")?;
    // OpenSSL's EVP_BytesToKey, with SHA-1, no salt and one round.
    let mut derived = Vec::new();
    while derived.len() < 48 {
        let last = &derived[derived.len().saturating_sub(20)..];
        derived.extend(Sha1::new().chain_update(last).chain_update(key.expose()).finalize());
    }
    let cipher = cbc::Decryptor::<Aes256>::new_from_slices(&derived[..32], &derived[32..48]).ok();
    let plain = cipher.and_then(|cipher| cipher.decrypt_padded::<Pkcs7>(&mut bytes).ok());
    let plain = plain.and_then(|it| str::from_utf8(it).ok()).filter(|it| !it.contains('\0'));
    Ok(Secret::new(plain.ok_or("was not encrypted with this key")?))
}

fn entry(line: &str) -> Result<(String, String), &'static str> {
    let (mut fields, mut field, mut rest) = (Vec::new(), String::new(), line.chars().peekable());
    while let Some(next) = rest.next() {
        match next {
            '\\' if rest.next_if_eq(&':').is_some() => field.push(':'),
            ':' => fields.push(std::mem::take(&mut field)),
            _ => field.push(next),
        }
    }
    fields.push(field);
    match &fields[..] {
        [_] => Err("the line has no colon; write `user:password`"),
        [user, ..] if user.is_empty() => Err("the user name is empty"),
        [user, parts @ ..] if parts[0].starts_with("SCRAM-SHA-256$") => {
            Ok((user.clone(), parts.join(":")))
        }
        [user, secret] => Ok((user.clone(), secret.clone())),
        _ => Err("the line has more than two fields; write a colon in a password as `\\:`"),
    }
}

/// Gives a password, an md5 hash or a SCRAM secret.
fn reveal(secret: &str, key: impl FnOnce() -> Key) -> Result<Secret, String> {
    let trimmed = secret.trim_end();
    let is_hash = trimmed.len() == 35 && trimmed.starts_with("md5");
    if let Some(text) = trimmed.strip_prefix(ENCRYPTED) {
        decrypt(text, key()).map_err(|fault| format!("the password {fault}"))
    } else if is_hash || trimmed.starts_with("SCRAM-SHA-256$") {
        Ok(Secret::new(trimmed))
    } else if trimmed != secret {
        Err("the password ends in a blank; remove that, or encrypt it with pg_enc".to_owned())
    } else {
        Ok(Secret::new(secret.strip_prefix(PLAIN).unwrap_or(secret)))
    }
}
