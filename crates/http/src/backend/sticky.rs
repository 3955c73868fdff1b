//! The cookie that keeps a client with its server.

use stillwell_config::balance::{self, SameSite, StickyMode};
use stillwell_runtime::balanced::{Member, stable_hash};

use crate::wire::Text;

/// Ends the prefix of an application's cookie. No server's value has one.
const SEPARATOR: u8 = b'~';

pub(crate) struct Sticky {
    name: String,
    mode: StickyMode,
    /// What follows the value in `Set-Cookie`.
    attributes: String,
    is_private: bool,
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
        Self {
            name: config.cookie.clone(),
            mode: config.mode,
            attributes: attributes.into_iter().flatten().collect(),
            is_private: config.private,
        }
    }

    /// Takes the proxy's part out of a request's cookies, and returns the hash of the server's name in it.
    pub(super) fn take(&self, request: &mut Text) -> Option<u64> {
        let (mut token, mut rest) = (None, Vec::new());
        let pairs = request.values("cookie").flat_map(|line| line.split(|&byte| byte == b';'));
        for pair in pairs.map(<[u8]>::trim_ascii).filter(|pair| !pair.is_empty()) {
            let ours = self.value_of(pair).and_then(|value| self.split(value));
            token = token.or(ours.map(|(server, _)| stable_hash([server])));
            let kept: &[&[u8]] = match ours {
                None => &[pair],
                Some((_, Some((quote, own)))) => &[self.name.as_bytes(), b"=", quote, own],
                Some((_, None)) => continue,
            };
            rest.extend_from_slice(if rest.is_empty() { b"" } else { b"; " });
            kept.iter().for_each(|part| rest.extend_from_slice(part));
        }
        if token.is_some() {
            request.remove("cookie");
            if !rest.is_empty() {
                request.add("Cookie", &rest);
            }
        }
        token
    }

    /// Has a response from `member` bring the client back to it. `token` is what [`Self::take`] returned.
    pub(crate) fn mark(&self, response: &mut Text, member: &Member, token: Option<u64>) {
        match self.mode {
            StickyMode::Prefix => member.with_cookie(|server| self.prefix(response, server)),
            StickyMode::Insert => {
                // A server's cookie of this name would replace ours.
                response.retain(|it| !it.is("set-cookie") || self.value_of(it.value).is_none());
                if !token.is_some_and(|token| member.is_named_by(token)) {
                    member.with_cookie(|server| self.insert(response, server));
                }
            }
        }
    }

    fn insert(&self, response: &mut Text, server: &str) {
        response.add("Set-Cookie", format!("{}={server}{}", self.name, self.attributes).as_bytes());
        let forbids_sharing = |directive: &[u8]| {
            [&b"private"[..], b"no-store"]
                .iter()
                .any(|it| directive.trim_ascii().eq_ignore_ascii_case(it))
        };
        let is_unshared = (response.values("cache-control"))
            .any(|line| line.split(|&byte| byte == b',').any(forbids_sharing));
        if self.is_private && !is_unshared {
            response.add("Cache-Control", b"private");
        }
    }

    fn prefix(&self, response: &mut Text, server: &str) {
        let values = response.values("set-cookie").filter_map(|line| self.value_of(line));
        let prefixed = values.map(|value| {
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
        if self.mode == StickyMode::Insert {
            return Some((value, None));
        }
        let (quote, value) = opening_quote(value);
        let end = value.iter().position(|&byte| byte == SEPARATOR)?;
        Some((&value[..end], Some((quote, &value[end + 1..]))))
    }
}

type Pieces<'v> = (&'v [u8], &'v [u8]);

/// A prefix goes inside a value's quotes.
fn opening_quote(value: &[u8]) -> Pieces<'_> {
    value.split_at(usize::from(value.starts_with(b"\"")))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use stillwell_runtime::net::Buffer;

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
        let token = sticky(mode).take(&mut request);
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
