//! What is checked in the actions of one HTTP rule.

use super::{Findings, in_list};
use crate::KeyPath;
use crate::policy::passwords::{HASH_HELP, hash_fault};
use crate::policy::{
    BasicAuth, Condition, Content, HeaderEdits, Message, Piece, Place, Placeholder, Redirect,
    Replacement, Rule, TargetEdits, Template, those_set,
};

/// They frame a message or speak to one hop, so only the proxy may write them.
pub(crate) const RESERVED: [&str; 9] = [
    "connection",
    "content-length",
    "expect",
    "keep-alive",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

type When = Condition<Message>;

impl Findings {
    pub(super) fn actions(&mut self, key: &KeyPath, rule: &Rule, is_verbatim: bool) {
        if rule.when.looks_at_response() && rule.acts_on_request() {
            let message = "a rule that looks at the response can only change its headers or its status, or count it";
            self.add(key.join("when"), message);
        }
        if let Some(ending @ &("deny" | "close" | "redirect" | "respond")) = rule.endings().first()
            && rule.edits_request()
        {
            let message = format!("this rule changes a request that `{ending}` sends to no server");
            self.add(key.join(ending), message);
        }
        if rule.delay.is_some()
            && rule.deny.is_none()
            && rule.redirect.is_none()
            && rule.respond.is_none()
        {
            self.add(key.join("delay"), "`delay` needs `deny`, `redirect` or `respond` beside it");
        }
        if rule.only_from_servers && !rule.acts_on_response() {
            self.add(key.join("only_from_servers"), "this rule does not change a response");
        }
        self.header_edits(key, "request", &rule.request_headers, &rule.when);
        self.header_edits(key, "response", &rule.response_headers, &rule.when);
        self.target_edits(key, &rule.target, &rule.when);
        if let Some(auth) = &rule.basic_auth {
            self.basic_auth(&key.join("basic_auth"), auth);
        }
        if let Some(redirect) = &rule.redirect {
            self.redirect(&key.join("redirect"), redirect, &rule.when, is_verbatim);
        }
        if let Some(respond) = &rule.respond {
            let (key, status) = (key.join("respond"), respond.status);
            self.content(&key, &respond.content);
            if matches!(status, 204 | 205 | 304)
                && (!respond.content.bytes().is_empty() || respond.content.template.is_some())
            {
                self.add(key, format!("a response with status {status} cannot have a body"));
            }
        }
    }

    fn header_edits(&mut self, rule: &KeyPath, side: &str, edits: &HeaderEdits, when: &When) {
        let key = |verb: &str, name: &str| match rule.join(&format!("{verb}_{side}_headers")) {
            key if verb == "delete" => key,
            key => key.join(name),
        };
        for (verb, name) in edits.names() {
            self.header_name(key(verb, name), verb, name);
        }
        for (name, replacement) in &edits.replace {
            self.replacement(key("replace", name), replacement);
        }
        for (name, value) in &edits.set {
            self.captures(key("set", name), value, when);
        }
        for (name, values) in &edits.add {
            values.iter().for_each(|value| self.captures(key("add", name), value, when));
        }
    }

    pub(super) fn header_name(&mut self, key: KeyPath, verb: &str, name: &str) {
        // Rules take `_` for `-` when they remove a header.
        let name = name.to_ascii_lowercase().replace('_', "-");
        if RESERVED.contains(&&*name) {
            let help = "it frames the message or belongs to one connection, so the proxy writes it";
            self.advise(key, format!("the header `{name}` cannot be changed"), help);
        } else if name == "host" && matches!(verb, "add" | "delete") {
            self.advise(key, "a request has exactly one `Host` header", "set it, or replace in it");
        }
    }

    fn target_edits(&mut self, rule: &KeyPath, edits: &TargetEdits, when: &When) {
        let rewrites = those_set([
            ("strip_path_prefix", edits.strip_path_prefix.is_some()),
            ("replace_path", edits.replace_path.is_some()),
            ("set_path", edits.set_path.is_some()),
            ("set_target", edits.set_target.is_some()),
        ]);
        self.at_most_one(rule, &rewrites);
        if let Some(replacement) = &edits.replace_path {
            self.replacement(rule.join("replace_path"), replacement);
            if replacement.each_item {
                self.add(rule.join("replace_path"), "only a header has items");
            }
            self.path(rule.join("replace_path"), &replacement.with);
        }
        if let Some(path) = &edits.set_path {
            self.captures(rule.join("set_path"), path, when);
            self.path(rule.join("set_path"), path);
        }
        if let Some(target) = &edits.set_target {
            self.captures(rule.join("set_target"), target, when);
        }
        if let Some(query) = &edits.set_query {
            self.captures(rule.join("set_query"), query, when);
            if query.to_string().contains('#') {
                self.advise(rule.join("set_query"), "a query cannot hold `#`", "write `%23`");
            }
        }
    }

    fn path(&mut self, key: KeyPath, path: &Template) {
        let has_query = |(piece, place): (&Piece, _)| {
            place == Place::Query || *piece == Piece::Value(Placeholder::Target)
        };
        if path.placed(Place::Path).any(has_query) {
            let help = "the query is kept, unless `set_query` changes it";
            self.advise(key, "a path cannot hold `?`, `#` or `{target}`", help);
        } else if path.to_string().split('/').any(|segment| matches!(segment, "." | "..")) {
            self.add(key, "a path cannot have `.` or `..` as a segment");
        }
    }

    fn redirect(&mut self, key: &KeyPath, redirect: &Redirect, when: &When, is_verbatim: bool) {
        let ways = those_set([
            ("location", redirect.location.is_some()),
            ("scheme", redirect.scheme.is_some()),
            ("prefix", redirect.prefix.is_some()),
        ]);
        self.at_most_one(key, &ways);
        let template = redirect.template();
        if ways.is_empty() || template.0.is_empty() {
            self.add(key.clone(), "a redirect needs a `location`, a `scheme` or a `prefix`");
        }
        if redirect.drop_query && redirect.location.is_some() {
            self.add(key.join("drop_query"), "`location` has no query but the one that it spells");
        }
        self.captures(key.clone(), &template, when);
        let captures_host = matches!(when.capturing()[..], [] | [("host_regex" | "sni_regex", _)]);
        let names_this_site = |piece: &Piece| {
            use Placeholder::{Authority, Destination, DestinationPort, Host, Scheme, Sni};
            match piece {
                Piece::Text(_) => true,
                Piece::Value(Scheme | Host | Authority | Sni | Destination | DestinationPort) => {
                    true
                }
                Piece::Capture(_) if captures_host => true,
                _ => is_verbatim,
            }
        };
        let mut pieces = template.placed(template.start_of_url());
        if pieces.any(|(piece, place)| place == Place::Site && !names_this_site(piece)) {
            let help = "put a `/` before the placeholder, so that it is a part of the path";
            self.advise(key.clone(), "a request could point this redirect at any site", help);
        }
    }

    fn replacement(&mut self, key: KeyPath, Replacement { regex, with, .. }: &Replacement) {
        let groups = regex.as_ref().map_or(0, |regex| regex.groups());
        if let Some(number) = with.last_capture().filter(|&number| number > groups) {
            self.add(key, format!("`regex` has no group for `{{{number}}}`"));
        }
    }

    fn captures(&mut self, key: KeyPath, template: &Template, when: &When) {
        let Some(number) = template.last_capture() else { return };
        let (message, help) = match when.capturing()[..] {
            [(_, patterns)] if patterns.iter().all(|pattern| pattern.groups() >= number) => return,
            [] | [_] => (
                format!("`when` has no group for `{{{number}}}`"),
                "captures come from a regular expression that is not inside `all`, `any` or `not`",
            ),
            [(first, _), (second, _), ..] => (
                format!("`{{{number}}}` could come from `{first}` or from `{second}`"),
                "write `(?:...)` for the groups that need not capture",
            ),
        };
        self.advise(key, message, help);
    }

    fn basic_auth(&mut self, key: &KeyPath, auth: &BasicAuth) {
        if auth.file.is_none() && auth.users.is_empty() {
            self.add(key.clone(), "`basic_auth` needs `users` or a `users_file`");
        }
        let mut names: Vec<_> = auth.file.iter().flat_map(|file| file.hashes.keys()).collect();
        for (key, user) in in_list(key, "users", &auth.users) {
            if user.password.is_some() == user.password_hash.is_some() {
                self.add(key.clone(), "a user needs either a `password` or a `password_hash`");
            }
            if let Some(fault) = user.password_hash.as_ref().and_then(|it| hash_fault(it.expose()))
            {
                self.advise(key.join("password_hash"), fault, HASH_HELP);
            }
            if names.contains(&&user.name) {
                self.add(key.join("name"), "there is already a user of this name");
            }
            names.push(&user.name);
        }
    }

    pub(super) fn content(&mut self, table: &KeyPath, content: &Content) {
        self.at_most_one(table, &content.sources());
        if content.whole().is_some() && content.content_type.is_some() {
            self.add(table.join("content_type"), "a whole response has its own headers");
        }
    }
}
