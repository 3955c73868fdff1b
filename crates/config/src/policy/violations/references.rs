//! What rules name: labels, tallies, backends and servers.

use std::collections::{HashMap, HashSet};

use super::{Findings, in_list};
use crate::policy::{Counted, Family, Filter, Piece, Tallying, Template};
use crate::{Config, KeyPath, Pooling};

impl Findings {
    /// Each rule is given by its `label` and its `skip_to`.
    pub(super) fn labels(&mut self, table: &KeyPath, list: &str, rules: &[[&Option<String>; 2]]) {
        let last_places: HashMap<_, _> = rules.iter().map(|[label, _]| label).zip(0..).collect();
        let mut above = HashSet::new();
        for (index, (key, [label, target])) in in_list(table, list, rules).enumerate() {
            if label.is_some() && !above.insert(label) {
                self.add(key.join("label"), "a rule above has this label");
            }
            if target.is_some() && last_places.get(target).is_none_or(|&place| place <= index) {
                self.add(key.join("skip_to"), "no rule below has this `label`");
            }
        }
    }

    pub(super) fn tallying(&mut self, rule: &KeyPath, tallying: &Tallying, config: &Config) {
        for (name, _) in &tallying.track {
            self.tally(rule.join("track").join(name), name, false, config);
        }
        for (name, _) in &tallying.mark {
            self.tally(rule.join("mark").join(name), name, true, config);
        }
    }

    pub(super) fn placeholders<'a>(
        &mut self,
        rule: &KeyPath,
        templates: impl Iterator<Item = &'a Template>,
        config: &Config,
    ) {
        for piece in templates.flat_map(Template::pieces) {
            if let Piece::Named(Family::Servers, name) = piece.bare() {
                let (backend, server) =
                    name.split_once('/').map_or((&**name, None), |it| (it.0, Some(it.1)));
                let http = config.http.backend.get(backend).map(|it| &it.pooling);
                match http.or(config.tcp.backend.get(backend).map(|it| &it.pooling)) {
                    Some(pooling) => self.server(rule.clone(), server, pooling),
                    None => self.add(rule.clone(), format!("there is no backend `{backend}`")),
                }
            }
            for filter in piece.filters() {
                match filter {
                    Filter::Tally(name) => self.tally(rule.clone(), name, false, config),
                    Filter::Unmark(name) => self.tally(rule.clone(), name, true, config),
                    Filter::Mark(names) => {
                        names.iter().for_each(|name| self.tally(rule.clone(), name, true, config));
                    }
                    _ => {}
                }
            }
        }
    }

    pub(super) fn server(&mut self, key: KeyPath, name: Option<&str>, pooling: &Pooling) {
        // Without any, the servers could not be read, which has been reported.
        let is_known = |name: &&str| pooling.servers.iter().any(|server| server.label() == *name);
        if let Some(name) = name.filter(|name| !is_known(name) && !pooling.servers.is_empty()) {
            self.add(key, format!("the backend has no server `{name}`"));
        }
    }

    fn tally(&mut self, key: KeyPath, name: &str, is_marked: bool, config: &Config) {
        match config.tally.get(name) {
            None => self.add(key, format!("there is no `[tally.{name}]`")),
            Some(tally) if is_marked && tally.of != Counted::Marks => {
                self.add(key, format!("`[tally.{name}]` needs `of = \"marks\"` to be marked"));
            }
            Some(_) => {}
        }
    }

    pub(super) fn tallies(&mut self, config: &Config) {
        for (name, _) in
            config.tally.iter().filter(|it| it.1.of == Counted::Open && it.1.per.is_some())
        {
            self.add(KeyPath::of(&["tally", name, "per"]), "what is open now has no period");
        }
    }
}
