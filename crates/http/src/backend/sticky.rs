//! The cookie that keeps a client with its server.

use std::time::{Duration, SystemTime};

use stillwell_config::balance::{self, SameSite, StickyMode};
use stillwell_runtime::balanced::{Member, stable_hash};
use stillwell_runtime::net::Buffer;

use crate::wire::{Field, Text};

/// Ends the prefix of an application's cookie. No server's value has one.
const SEPARATOR: u8 = b'~';

/// Comes before each time in an inserted cookie. No server's value has one.
const TIME_MARK: u8 = b'|';
const DIGITS: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
/// Times are counted in these, so that five digits hold one.
const TICK: u64 = 4;

/// What a request's cookie has said.
#[derive(Clone, Copy, Default)]
pub(crate) struct Ticket {
    /// The hash of the server's name.
    pub(crate) token: Option<u64>,
    /// In ticks.
    first_seen: Option<u32>,
    /// Its times are missing or out of date.
    is_stale: bool,
    is_post: bool,
    /// Its response gets no cookie.
    is_ignored: bool,
}

impl Ticket {
    pub(super) fn ignored() -> Self {
        Self { is_ignored: true, ..Self::default() }
    }
}

pub(crate) struct Sticky {
    name: String,
    mode: StickyMode,
    /// What follows the value in `Set-Cookie`.
    attributes: String,
    config: balance::Sticky,
}

impl Sticky {
    pub(super) fn new(config: &balance::Sticky) -> Self {
        let same_site = config.same_site.map(|rule| match rule {
            SameSite::Strict => "; SameSite=Strict",
            SameSite::Lax => "; SameSite=Lax",
            SameSite::None => "; SameSite=None",
        });
        let attributes = [
            Some(format!("; Path={}", config.path)),
            config.domain.as_ref().map(|domain| format!("; Domain={domain}")),
            config.max_age.map(|age| format!("; Max-Age={}", age.as_secs())),
            config.secure.then(|| "; Secure".to_owned()),
            config.http_only.then(|| "; HttpOnly".to_owned()),
            same_site.map(str::to_owned),
        ];
        let further = config.attributes.iter().map(|attribute| format!("; {attribute}"));
        Self {
            name: config.cookie.clone(),
            mode: config.mode,
            attributes: attributes.into_iter().flatten().chain(further).collect(),
            config: config.clone(),
        }
    }

    pub(super) fn inserts(&self) -> bool {
        self.mode == StickyMode::Insert
    }

    /// Takes the proxy's part out of a request's cookies.
    pub(super) fn take(&self, request: &mut Text) -> Ticket {
        let (mut found, mut rest) = (None, Buffer::new());
        let pairs = request.values("cookie").flat_map(|line| line.split(|&byte| byte == b';'));
        for pair in pairs.map(<[u8]>::trim_ascii).filter(|pair| !pair.is_empty()) {
            let ours = self.value_of(pair).and_then(|value| self.split(value));
            found = found.or_else(|| Some(self.read(ours?.0, now())));
            let kept: &[&[u8]] = match ours {
                None => &[pair],
                Some((_, Some((quote, own)))) => &[self.name.as_bytes(), b"=", quote, own],
                Some((_, None)) => continue,
            };
            rest.extend_from_slice(if rest.is_empty() { b"" } else { b"; " });
            kept.iter().for_each(|part| rest.extend_from_slice(part));
        }
        let is_hidden = match self.mode {
            StickyMode::Insert => !self.config.forward,
            mode => mode == StickyMode::Prefix,
        };
        if found.is_some() && is_hidden {
            request.remove("cookie");
            if !rest.is_empty() {
                request.add("Cookie", &rest);
            }
        }
        Ticket { is_post: request.method() == b"POST", ..found.unwrap_or_default() }
    }

    /// `value` is a server's name, and perhaps when it was last and first seen.
    fn read(&self, value: &[u8], now: u32) -> Ticket {
        let mut parts = value.split(|&byte| byte == TIME_MARK);
        let token = parts.next().map(|server| stable_hash([server]));
        let (last_seen, first_seen) = (parts.next().and_then(ticks), parts.next().and_then(ticks));
        let balance::Sticky { max_idle, max_life, .. } = self.config;
        let is_over = |since: Option<u32>, limit: Option<Duration>| {
            since.zip(limit).is_some_and(|(since, limit)| {
                u64::from(now.saturating_sub(since)) * TICK > limit.as_secs()
                    || u64::from(since.saturating_sub(now)) * TICK > 86_400
            })
        };
        if is_over(last_seen, max_idle) || is_over(first_seen, max_life) {
            return Ticket::default();
        }
        let is_stale = max_idle.is_some() && last_seen.is_none_or(|seen| seen < now)
            || max_life.is_some() && first_seen.is_none();
        Ticket { token, first_seen, is_stale, ..Ticket::default() }
    }

    /// Has a response from `member` bring the client back to it.
    pub(crate) fn mark(&self, response: &mut Text, member: &Member, ticket: Ticket) {
        let is_ours = |it: &Field<'_>| it.is("set-cookie") && self.value_of(it.value).is_some();
        if ticket.is_ignored
            || self.config.named_only && member.server().cookie.is_none()
            || self.config.preserve && response.fields().any(|it| is_ours(&it))
        {
            return;
        }
        match self.mode {
            StickyMode::Prefix | StickyMode::Rewrite => {
                member.with_cookie(|server| self.prefix(response, server));
            }
            StickyMode::Insert => {
                // A server's cookie of this name would replace ours.
                response.retain(|it| !is_ours(&it));
                let is_named = ticket.token.is_some_and(|token| member.is_named_by(token));
                if (!is_named || ticket.is_stale) && (ticket.is_post || !self.config.post_only) {
                    member.with_cookie(|server| self.insert(response, server, ticket));
                }
            }
            StickyMode::Passive => {}
        }
    }

    fn insert(&self, response: &mut Text, server: &str, ticket: Ticket) {
        let mut line = format!("{}={server}", self.name).into_bytes();
        let balance::Sticky { max_idle, max_life, .. } = self.config;
        let last_seen = max_idle.or(max_life).map(|_| now());
        for time in last_seen.into_iter().chain(max_life.and(ticket.first_seen.or(last_seen))) {
            line.push(TIME_MARK);
            line.extend((0..5).rev().map(|place| DIGITS[(time >> (6 * place)) as usize % 64]));
        }
        response.add("Set-Cookie", &[&line, self.attributes.as_bytes()].concat());
        let forbids_sharing = |directive: &[u8]| {
            [&b"private"[..], b"no-store"]
                .iter()
                .any(|it| directive.trim_ascii().eq_ignore_ascii_case(it))
        };
        let is_unshared = (response.values("cache-control"))
            .any(|line| line.split(|&byte| byte == b',').any(forbids_sharing));
        if self.config.private && !is_unshared {
            response.add("Cache-Control", b"private");
        }
    }

    fn prefix(&self, response: &mut Text, server: &str) {
        let values = response.values("set-cookie").filter_map(|line| self.value_of(line));
        let prefixed = values.map(|value| {
            if self.mode == StickyMode::Rewrite {
                let attributes = &value[value.iter().take_while(|&&it| it != b';').count()..];
                return [self.name.as_bytes(), b"=", server.as_bytes(), attributes].concat();
            }
            let (quote, own) = opening_quote(value);
            [self.name.as_bytes(), b"=", quote, server.as_bytes(), &[SEPARATOR], own].concat()
        });
        let prefixed: Vec<_> = prefixed.collect();
        response.retain(|it| !it.is("set-cookie") || self.value_of(it.value).is_none());
        prefixed.iter().for_each(|line| response.add("Set-Cookie", line));
    }

    /// All that follows the `=`, if `pair` begins with this cookie's name.
    fn value_of<'p>(&self, pair: &'p [u8]) -> Option<&'p [u8]> {
        let rest = pair.strip_prefix(self.name.as_bytes())?.trim_ascii_start();
        rest.strip_prefix(b"=").map(<[u8]>::trim_ascii_start)
    }

    /// The server's name, and the two pieces of the application's own value.
    fn split<'v>(&self, value: &'v [u8]) -> Option<(&'v [u8], Option<Pieces<'v>>)> {
        if self.mode != StickyMode::Prefix {
            return Some((value, None));
        }
        let (quote, value) = opening_quote(value);
        let end = value.iter().position(|&byte| byte == SEPARATOR)?;
        Some((&value[..end], Some((quote, &value[end + 1..]))))
    }
}

fn now() -> u32 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs().div_ceil(TICK) as u32
}

fn ticks(text: &[u8]) -> Option<u32> {
    let add = |sum: u32, byte| Some(sum << 6 | DIGITS.iter().position(|it| it == byte)? as u32);
    text.iter().try_fold(0, add).filter(|_| text.len() == 5)
}

type Pieces<'v> = (&'v [u8], &'v [u8]);

/// A prefix goes inside a value's quotes.
fn opening_quote(value: &[u8]) -> Pieces<'_> {
    value.split_at(usize::from(value.starts_with(b"\"")))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn sticky(mode: StickyMode) -> Sticky {
        Sticky::new(&balance::Sticky { cookie: "id".into(), mode, ..balance::Sticky::default() })
    }

    fn head(start: &str, name: &str, values: &[&str]) -> Text {
        let fields: String = values.iter().map(|value| format!("{name}: {value}\r\n")).collect();
        Text(Buffer::from(format!("{start}\r\n{fields}\r\n").as_bytes()))
    }

    fn take(mode: StickyMode, lines: &[&str]) -> (Option<u64>, Vec<String>) {
        let mut request = head("GET / HTTP/1.1", "Cookie", lines);
        let token = sticky(mode).take(&mut request).token;
        (token, request.values("cookie").map(|it| String::from_utf8_lossy(it).into()).collect())
    }

    #[test]
    fn only_the_cookie_of_that_very_name_is_taken() {
        let token = Some(stable_hash([&b"a"[..]]));
        let taken = take(StickyMode::Insert, &["ID=x; idle=1;id=a", "xid=2; id=b"]);
        assert_eq!(taken, (token, vec!["ID=x; idle=1; xid=2".to_owned()]));
        assert_eq!(take(StickyMode::Insert, &["id=a"]), (token, vec![]));
        assert_eq!(take(StickyMode::Prefix, &["id=a;b"]), (None, vec!["id=a;b".to_owned()]));
    }

    #[test]
    fn a_cookie_that_is_too_idle_or_too_old_names_no_server() {
        let (max_idle, max_life) = (Some(Duration::from_secs(8)), Some(Duration::from_secs(40)));
        let sticky = Sticky::new(&balance::Sticky { max_idle, max_life, ..<_>::default() });
        let is_named = |value: &str, now| sticky.read(value.as_bytes(), now).token.is_some();
        assert!(is_named("a", 99) && is_named("a|AAAAK|AAAAC", 12));
        assert!(!is_named("a|AAAAJ|AAAAC", 12) && !is_named("a|AAAAM|AAAAB", 12));
    }

    proptest! {
        #[test]
        fn an_application_gets_back_the_value_that_it_set(value in "[!-:<-~]{0,12}") {
            let mut response = head("HTTP/1.1 200 OK", "Set-Cookie", &[&format!("id={value}")]);
            sticky(StickyMode::Prefix).prefix(&mut response, "s1");
            let sent = String::from_utf8_lossy(response.value("set-cookie").unwrap()).into_owned();
            let expected = (Some(stable_hash([&b"s1"[..]])), vec![format!("id={value}")]);
            prop_assert_eq!(take(StickyMode::Prefix, &[&sent]), expected);
        }

        #[test]
        fn how_cookies_are_split_over_lines_changes_nothing(one in "[id=~\" a;]{0,16}", other in "[id=~\" a;]{0,16}") {
            for mode in [StickyMode::Insert, StickyMode::Prefix] {
                let (apart, joined) = (take(mode, &[&one, &other]), take(mode, &[&format!("{one};{other}")]));
                prop_assert_eq!(apart.0, joined.0);
                prop_assert!(apart.0.is_none() || apart.1 == joined.1);
            }
        }
    }
}
