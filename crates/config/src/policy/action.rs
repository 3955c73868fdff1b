//! What a rule does.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use strum::{Display, EnumString, VariantNames};

use super::{Pattern, Piece, Placeholder, Template, WholeResponse};

/// Each source earns `count` turns in every `per`, evenly, and can save up `burst` of them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RateLimit {
    pub count: u32,
    pub per: Duration,
    /// `None` means `count`.
    pub burst: Option<u32>,
}

/// A rate limit whose turns are connections rather than requests.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ConnectionLimit(pub RateLimit);

/// In the order in which they apply.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct HeaderEdits {
    pub delete: Vec<String>,
    pub replace: Vec<(String, Replacement)>,
    pub set: Vec<(String, Template)>,
    pub add: Vec<(String, Vec<Template>)>,
}

impl HeaderEdits {
    pub fn is_empty(&self) -> bool {
        self.names().next().is_none()
    }

    pub fn has_placeholders(&self) -> bool {
        self.templates().flat_map(Template::pieces).any(|piece| !matches!(piece, Piece::Text(_)))
    }

    pub fn templates(&self) -> impl Iterator<Item = &Template> {
        (self.replace.iter().map(|(_, replacement)| &replacement.with))
            .chain(self.set.iter().map(|(_, value)| value))
            .chain(self.add.iter().flat_map(|(_, values)| values))
    }

    /// Every header that is touched, after the verb that says how.
    pub fn names(&self) -> impl Iterator<Item = (&'static str, &str)> {
        (self.delete.iter().map(|name| ("delete", &**name)))
            .chain(self.replace.iter().map(|(name, _)| ("replace", &**name)))
            .chain(self.set.iter().map(|(name, _)| ("set", &**name)))
            .chain(self.add.iter().map(|(name, _)| ("add", &**name)))
    }
}

/// Puts `with` in the place of the first match. Its captures are those of `regex`.
#[derive(Clone, Debug, PartialEq)]
pub struct Replacement {
    /// Always set in a loaded configuration.
    pub regex: Option<Pattern>,
    pub with: Template,
    /// In each of the items between a header's commas, rather than in each line.
    pub each_item: bool,
}

/// At most one of those that change the path is set.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TargetEdits {
    pub strip_path_prefix: Option<String>,
    pub replace_path: Option<Replacement>,
    pub set_path: Option<Template>,
    /// The path and the query at once.
    pub set_target: Option<Template>,
    pub set_query: Option<Template>,
}

impl TargetEdits {
    pub fn is_empty(&self) -> bool {
        !self.changes_path() && self.set_query.is_none()
    }

    pub fn changes_path(&self) -> bool {
        (self.strip_path_prefix.is_some() || self.replace_path.is_some())
            || (self.set_path.is_some() || self.set_target.is_some())
    }

    pub(super) fn templates(&self) -> impl Iterator<Item = &Template> {
        let replacement = self.replace_path.as_ref().map(|it| &it.with);
        [&self.set_path, &self.set_target, &self.set_query].into_iter().flatten().chain(replacement)
    }
}

/// Exactly one of `location`, `scheme` and `prefix` is set.
#[derive(Clone, Debug, PartialEq)]
pub struct Redirect {
    pub location: Option<Template>,
    pub scheme: Option<Scheme>,
    pub prefix: Option<Template>,
    pub drop_query: bool,
    pub status: u16,
}

impl Redirect {
    /// The value of the Location header, whichever way it was asked for.
    pub fn template(&self) -> Template {
        let mut template = match (&self.location, self.scheme, &self.prefix) {
            (Some(location), ..) => return location.clone(),
            (None, Some(scheme), _) => {
                Template(vec![Piece::Text(format!("{scheme}://")), Piece::Value(Placeholder::Host)])
            }
            (None, None, prefix) => prefix.clone().unwrap_or_default(),
        };
        let rest = if self.drop_query { Placeholder::Path } else { Placeholder::Target };
        template.0.push(Piece::Value(rest));
        template
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Scheme {
    Http,
    Https,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Respond {
    pub status: u16,
    pub content: Content,
}

/// Stands in for the body of the proxy's own answers with one of these statuses.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ErrorPage {
    pub statuses: Vec<u16>,
    pub content: Content,
}

/// A backend whose name is made from the request.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct BackendChoice {
    pub name: Template,
    /// Any other name leads to the listener's own backend.
    pub among: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Compression {
    /// Of those that a client likes equally, the one that it names first is taken.
    pub encodings: Vec<Encoding>,
    /// How the types of the responses to compress begin. If there are none, any type will do.
    pub types: Vec<String>,
    /// Of a body whose length is known.
    pub min_size: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Encoding {
    Gzip,
    Deflate,
    /// Goes by the name `deflate` too, but has no zlib wrapper.
    RawDeflate,
}

/// At most one of `body`, `file`, `template`, `response` and `response_file` is set.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Content {
    pub body: Option<String>,
    pub file: Option<ContentFile>,
    /// Only a fixed response can have one.
    pub template: Option<Template>,
    pub response: Option<WholeResponse>,
    pub response_file: Option<WholeResponse>,
    pub content_type: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ContentFile {
    pub path: PathBuf,
    pub bytes: Arc<[u8]>,
}

impl Content {
    pub fn whole(&self) -> Option<&WholeResponse> {
        self.response.as_ref().or(self.response_file.as_ref())
    }

    /// The keys that are set, of those that give a body.
    pub(super) fn sources(&self) -> Vec<&'static str> {
        super::those_set([
            ("body", self.body.is_some()),
            ("body_file", self.file.is_some()),
            ("body_template", self.template.is_some()),
            ("response", self.response.is_some()),
            ("response_file", self.response_file.is_some()),
        ])
    }

    pub fn bytes(&self) -> &[u8] {
        match (&self.body, &self.file) {
            (Some(body), _) => body.as_bytes(),
            (None, Some(file)) => &file.bytes,
            (None, None) => &[],
        }
    }

    /// `content_type`, or else what the file's name suggests.
    pub fn media_type(&self) -> &str {
        let extension = self.file.as_ref().and_then(|file| file.path.extension()?.to_str());
        let guess = match &*extension.unwrap_or_default().to_ascii_lowercase() {
            "html" | "htm" => "text/html; charset=utf-8",
            "css" => "text/css; charset=utf-8",
            "js" => "text/javascript; charset=utf-8",
            "json" => "application/json",
            "xml" => "application/xml",
            "svg" => "image/svg+xml",
            "png" => "image/png",
            "ico" => "image/x-icon",
            _ => "text/plain; charset=utf-8",
        };
        self.content_type.as_deref().unwrap_or(guess)
    }
}
