//! The settings that a client has made, and the values that a server reports.

use std::borrow::Cow;
use std::hash::{BuildHasher, RandomState};
use std::iter;
use std::sync::{Arc, LazyLock};

use stillwell_runtime::net::Buffer;

use crate::wire::{Fields, Header, Malformed, NAME_LIMIT, to_client};

/// Bytes of reports in all. From release 18 `search_path` is one, and may list a thousand schemas.
const REPORTS_LIMIT: usize = 64 << 10;
/// A server reports about 15 parameters, and each report costs a pass over all of them.
const REPORTED_NAMES_LIMIT: usize = 256;

pub(crate) const ROLE: &[u8] = b"role";
pub(crate) const SESSION_AUTHORIZATION: &[u8] = b"session_authorization";

/// Settings in the order in which they apply, as names and values that each end in NUL.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Settings(Vec<u8>);

impl Settings {
    /// A NUL inside either text ends it, so that it can never start another setting.
    pub(crate) fn push(&mut self, name: &[u8], value: &[u8]) {
        let [name, value] = [name, value].map(|text| Fields(text).text().unwrap_or(text));
        self.0.reserve(name.len() + value.len() + 2);
        self.0.extend(name.iter().map(u8::to_ascii_lowercase).chain([0]));
        self.0.extend(value.iter().chain(&[0]));
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether every server takes them, and reports them as [`Reports::guess_with`] does.
    pub(crate) fn are_predictable(&self) -> bool {
        self.iter().all(|(name, value)| match name {
            b"application_name" => {
                value.len() <= NAME_LIMIT && value.iter().all(|byte| matches!(byte, b' '..=b'~'))
            }
            _ => is_utf8(name, value),
        })
    }

    /// With those of `defaults` that it lacks.
    pub(crate) fn over(&self, defaults: &Self) -> Cow<'_, Self> {
        if defaults.is_empty() {
            return Cow::Borrowed(self);
        }
        let lacking = defaults.iter().filter(|(name, _)| self.get(name).is_none());
        Cow::Owned(lacking.chain(self.iter()).collect())
    }

    pub(crate) fn size(&self) -> usize {
        self.0.len()
    }

    /// `name` is in lower case.
    pub(crate) fn get(&self, name: &[u8]) -> Option<&[u8]> {
        self.iter().filter(|&(known, _)| known == name).last().map(|(_, value)| value)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let mut fields = Fields(&self.0);
        iter::from_fn(move || fields.text().ok().zip(fields.text().ok()))
    }
}

impl<'a> FromIterator<(&'a [u8], &'a [u8])> for Settings {
    fn from_iter<I: IntoIterator<Item = (&'a [u8], &'a [u8])>>(pairs: I) -> Self {
        let mut settings = Self::default();
        pairs.into_iter().for_each(|(name, value)| settings.push(name, value));
        settings
    }
}

/// The latest value of each parameter that a server reports, kept as ParameterStatus messages.
///
/// Clones share their bytes, and comparing two reads nothing but the handles.
#[derive(Clone, Debug, Default)]
pub(crate) struct Reports {
    digest: Digest,
    messages: Arc<[u8]>,
}

/// Stands for the contents of a [`Reports`]. Its key is random, so clients can't make two collide.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Digest(u64);

impl Reports {
    #[inline]
    pub(crate) fn digest(&self) -> Digest {
        self.digest
    }

    pub(crate) fn messages(&self) -> &[u8] {
        &self.messages
    }

    pub(crate) fn get(&self, name: &[u8]) -> Option<&[u8]> {
        self.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }

    /// Takes in the body of a ParameterStatus.
    #[cold]
    pub(crate) fn hear(&mut self, body: &[u8]) -> Result<(), Malformed> {
        let mut fields = Fields(body);
        self.set(fields.text()?, fields.text()?);
        if self.messages.len() > REPORTS_LIMIT || self.iter().count() > REPORTED_NAMES_LIMIT {
            let size = REPORTS_LIMIT >> 10;
            tracing::warn!(
                "a server reports over {size} KiB of settings, or over {REPORTED_NAMES_LIMIT} names"
            );
            return Err(Malformed);
        }
        Ok(())
    }

    /// What a server with these defaults is likely to report once `settings` apply. Only the server
    /// knows its own spelling of a value, so this is corrected after the first replay.
    pub(crate) fn guess_with(&self, settings: &Settings) -> Self {
        let mut guess = self.clone();
        for (name, value) in settings.iter() {
            if self.get(name).is_some() {
                // Drivers choose their codec by the encoding before they send anything.
                guess.set(name, if is_utf8(name, value) { b"UTF8" } else { value });
            }
        }
        guess
    }

    /// Writes what a client that has been `told` those values must hear to know these.
    #[cold]
    pub(crate) fn write_changes(&self, told: &Self, out: &mut Buffer) {
        for (name, value) in self.iter().filter(|&(name, value)| told.get(name) != Some(value)) {
            to_client::parameter_status(out, name, value);
        }
    }

    fn set(&mut self, name: &[u8], value: &[u8]) {
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        let (mut messages, mut found) = (Buffer::new(), false);
        for (known, old) in self.iter() {
            let same = known.eq_ignore_ascii_case(name);
            to_client::parameter_status(&mut messages, known, if same { value } else { old });
            found |= same;
        }
        if !found {
            to_client::parameter_status(&mut messages, name, value);
        }
        *self = Self { digest: Digest(HASHER.hash_one(&*messages)), messages: (*messages).into() };
    }

    fn iter(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let mut fields = Fields(&self.messages);
        iter::from_fn(move || {
            fields.array::<{ Header::SIZE }>().ok()?;
            fields.text().ok().zip(fields.text().ok())
        })
    }
}

fn is_utf8(name: &[u8], value: &[u8]) -> bool {
    let letters = value.iter().filter(|byte| byte.is_ascii_alphanumeric());
    name == b"client_encoding" && letters.map(u8::to_ascii_uppercase).eq(*b"UTF8")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::framed;

    fn defaults() -> Reports {
        let mut reports = Reports::default();
        reports.hear(b"TimeZone\0UTC\0").unwrap();
        reports.hear(b"client_encoding\0LATIN1\0").unwrap();
        reports
    }

    #[test]
    fn a_value_that_changes_back_restores_the_digest() {
        let mut reports = defaults();
        reports.hear(b"TimeZone\0Japan\0").unwrap();
        assert_ne!(reports.digest(), defaults().digest());
        reports.hear(b"TimeZone\0UTC\0").unwrap();
        assert_eq!(reports.digest(), defaults().digest());
    }

    #[test]
    fn a_value_cannot_bring_another_setting_with_it() {
        let settings: Settings = [(&b"a.b"[..], &b"c\0role\0admin"[..])].into_iter().collect();
        assert_eq!(Vec::from_iter(settings.iter()), [(&b"a.b"[..], &b"c"[..])]);
    }

    #[test]
    fn a_guess_covers_only_reported_names_in_the_servers_spelling() {
        let mut settings = Settings::default();
        settings.push(b"TIMEZONE", b"Japan");
        settings.push(b"work_mem", b"1MB");
        settings.push(b"client_encoding", b"'utf-8'");
        let mut changes = Buffer::new();
        defaults().guess_with(&settings).write_changes(&defaults(), &mut changes);
        let expected =
            [framed(b'S', b"TimeZone\0Japan\0"), framed(b'S', b"client_encoding\0UTF8\0")];
        assert_eq!(*changes, expected.concat());
    }
}
