//! The keys as a JSON Schema, in draft 7, which editors know best.
//!
//! It passes all that the reader does. The reader knows more: files, and rules that span keys.

use std::any::type_name;
use std::collections::BTreeMap;
use std::mem;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Map;
pub(in crate::native) use serde_json::{Value as Schema, json};
use toml::de::DeValue;

use super::manual::{self, Row};
use crate::native::forms::Form;
use crate::native::keys::{Table, Visitor};
use crate::{Config, KeyPath, Secret};

/// What a string with a variable in it will be can't be known.
const VARIABLE: &str = r"\$\{";

impl Config {
    /// Keys get their descriptions from the tables of `manual`, which is Markdown.
    pub fn json_schema(manual: &str) -> Schema {
        let mut walk = Walk::default();
        let mut schema = json!({ "$schema": "http://json-schema.org/draft-07/schema#" });
        extend(&mut schema, walk.nested::<Self>(KeyPath::default()));
        schema["definitions"] = walk.definitions.into();
        describe(&mut schema, &manual::rows(manual));
        schema["title"] = "Stillwell's configuration".into();
        schema
    }
}

pub(in crate::native) fn text() -> Schema {
    json!({ "type": "string" })
}

pub(in crate::native) fn filled_text() -> Schema {
    json!({ "type": "string", "minLength": 1 })
}

/// A string that matches `pattern` as a whole, but for spaces around it.
pub(in crate::native) fn matching(pattern: &str) -> Schema {
    json!({ "type": "string", "pattern": format!(r"^\s*({pattern})\s*$|{VARIABLE}") })
}

pub(in crate::native) fn choice(words: &[&str]) -> Schema {
    either([json!({ "enum": words }), json!({ "type": "string", "pattern": VARIABLE })])
}

pub(in crate::native) fn flag() -> Schema {
    let mut schema = matching("true|false");
    schema["type"] = json!(["boolean", "string"]);
    schema
}

pub(in crate::native) fn count(least: u32, most: u32) -> Schema {
    let mut schema = matching(r"\+?[0-9]+");
    extend(
        &mut schema,
        json!({ "type": ["integer", "string"], "minimum": least, "maximum": most }),
    );
    schema
}

pub(in crate::native) fn either(schemas: impl IntoIterator<Item = Schema>) -> Schema {
    let alternatives = |schema: Schema| match schema["anyOf"].as_array() {
        Some(inner) => inner.clone(),
        None => vec![schema],
    };
    json!({ "anyOf": schemas.into_iter().flat_map(alternatives).collect::<Vec<_>>() })
}

/// One value, or a list of at least `least`.
pub(in crate::native) fn one_or_list(one: Schema, least: u32) -> Schema {
    either([one.clone(), json!({ "type": "array", "items": one, "minItems": least })])
}

/// A table that is a form's value. The manual's rows for `title` describe its keys.
pub(in crate::native) fn table<T: Table>(title: &str) -> Schema {
    let mut schema = Walk::default().nested::<T>(KeyPath::default());
    schema["title"] = title.into();
    schema
}

#[derive(Default)]
struct Walk {
    table: Draft,
    /// The tables around `table`, from the outermost.
    around: Vec<Draft>,
    /// Tables that hold their own kind, by their paths.
    definitions: Map<String, Schema>,
}

#[derive(Default)]
struct Draft {
    kind: &'static str,
    path: KeyPath,
    properties: Map<String, Schema>,
    required: Vec<&'static str>,
    dependencies: Map<String, Schema>,
    is_recursive: bool,
}

impl Walk {
    fn nested<T: Table>(&mut self, path: KeyPath) -> Schema {
        let kind = type_name::<T>();
        let is_same = |table: &&mut Draft| table.kind == kind;
        if let Some(same) = self.around.iter_mut().chain([&mut self.table]).find(is_same) {
            same.is_recursive = true;
            return reference(&same.path);
        }
        self.around.push(mem::replace(&mut self.table, Draft { kind, path, ..Draft::default() }));
        T::blank().visit(self);
        let table = mem::replace(&mut self.table, self.around.pop().unwrap_or_default());

        let mut schema = json!({
            "title": format!("[{}]", table.path),
            "type": "object",
            "properties": table.properties,
            "additionalProperties": false,
        });
        if !table.required.is_empty() {
            schema["required"] = table.required.into();
        }
        if !table.dependencies.is_empty() {
            schema["dependencies"] = table.dependencies.into();
        }
        if table.is_recursive {
            self.definitions.insert(table.path.to_string(), schema);
            return reference(&table.path);
        }
        schema
    }

    fn add(&mut self, name: &str, schema: Schema) {
        self.table.properties.insert(name.to_owned(), schema);
    }

    fn child<T: Table>(&mut self, name: &str) {
        let schema = self.nested::<T>(self.table.path.join(name));
        self.add(name, schema);
    }
}

impl Visitor for Walk {
    fn key<F: Form>(&mut self, name: &'static str, value: &mut F::Value, form: F) {
        let mut schema = form.schema();
        let written = form.write(value).unwrap_or_default();
        if let Some(default) = DeValue::parse(&written).ok().and_then(|it| to_json(it.get_ref())) {
            schema["default"] = default;
        }
        self.add(name, schema);
    }

    fn required<F: Form>(&mut self, name: &'static str, _: &mut F::Value, form: F) {
        self.table.required.push(name);
        self.add(name, form.schema());
    }

    fn secret(&mut self, name: &'static str, file_name: &'static str, _: &mut Option<Secret>) {
        self.add(name, filled_text());
        self.add(file_name, filled_text());
        self.table.dependencies.insert(name.into(), json!({ "not": { "required": [file_name] } }));
    }

    fn table<T: Table>(&mut self, name: &'static str, _: &mut T) {
        self.child::<T>(name);
    }

    fn optional_table<T: Table>(&mut self, name: &'static str, _: &mut Option<T>) {
        self.child::<T>(name);
    }

    fn named_tables<T: Table>(&mut self, kind: &'static str, _: &mut BTreeMap<String, T>) {
        let each = self.nested::<T>(self.table.path.join(kind).join("NAME"));
        self.add(kind, json!({ "type": "object", "additionalProperties": each }));
    }

    fn list<T: Table>(&mut self, name: &'static str, _: &mut Vec<T>) {
        let each = self.nested::<T>(self.table.path.join(name).element(0));
        self.add(name, json!({ "type": "array", "items": each }));
    }
}

/// In draft 7, whatever stands beside a bare `$ref` is ignored.
fn reference(path: &KeyPath) -> Schema {
    json!({ "allOf": [{ "$ref": format!("#/definitions/{path}") }] })
}

fn extend(schema: &mut Schema, more: Schema) {
    if let (Schema::Object(schema), Schema::Object(more)) = (schema, more) {
        schema.extend(more);
    }
}

fn to_json(value: &DeValue<'_>) -> Option<Schema> {
    Some(match value {
        DeValue::String(text) => text.as_ref().into(),
        DeValue::Integer(number) => number.as_str().parse::<i64>().ok()?.into(),
        DeValue::Boolean(flag) => (*flag).into(),
        DeValue::Array(all) => all.iter().map(|it| to_json(it.get_ref())).collect::<Option<_>>()?,
        _ => return None,
    })
}

fn describe(schema: &mut Schema, rows: &[Row<'_>]) {
    if let Some(title) = schema["title"].as_str().map(str::to_owned) {
        for row in rows.iter().filter(|row| row.table == title) {
            if let Some(key) = schema["properties"].get_mut(row.key) {
                key["description"] = plain(row.meaning).into();
            }
        }
    }
    match schema {
        Schema::Object(parts) => parts.values_mut().for_each(|part| describe(part, rows)),
        Schema::Array(parts) => parts.iter_mut().for_each(|part| describe(part, rows)),
        _ => {}
    }
}

/// Links lead nowhere outside the manual.
fn plain(markdown: &str) -> String {
    static LINK: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\[([^\[\]]+)\]\([^()]+\)").expect("the pattern is valid"));
    LINK.replace_all(markdown, "$1").replace(r"\|", "|")
}
