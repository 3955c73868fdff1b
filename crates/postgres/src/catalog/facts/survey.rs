//! Gathering the facts: which objects use which, and so what hazards each has in the end.

use std::collections::{BTreeSet, HashMap};

use super::{Facts, Hazards};
use crate::catalog::{Catalog, key};
use crate::sql::{Flags, Name, Spelling, Use, Uses};
use crate::wire::Malformed;

#[derive(Default)]
pub(in crate::catalog) struct Survey {
    nodes: HashMap<Object, Node>,
    /// As far as they need no following.
    facts: Facts,
}

type Object = (Kind, Name);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Kind {
    Function,
    Field,
    Relation,
    Operator,
}

#[derive(Default)]
struct Node {
    hazards: Hazards,
    users: BTreeSet<Object>,
    /// The database has a function of this name, and not just PostgreSQL.
    is_own: bool,
}

impl Survey {
    pub(in crate::catalog) fn hear(&mut self, row: &[&[u8]]) -> Result<(), Malformed> {
        match *row {
            [b"routine", name, schema, volatility, is_unsafe, takes_row] => {
                let function = (Kind::Function, key(name));
                let mut hazards = Hazards::empty();
                // What `set_config` does depends on its arguments.
                if volatility == b"v" && name != b"set_config" {
                    hazards |= Hazards::VOLATILE;
                    hazards.set(Hazards::WRITES, is_unsafe == b"t");
                }
                if schema.is_empty() {
                    hazards |=
                        Hazards::of_builtin(&Spelling { bytes: name.into(), is_exact: true });
                } else {
                    hazards |= Hazards::READS;
                    self.nodes.entry(function.clone()).or_default().is_own = true;
                    self.facts.schemas.entry(key(name)).or_default().insert(schema.to_vec());
                    if takes_row == b"t" {
                        self.link(&(Kind::Field, key(name)), function.clone());
                    }
                }
                self.mark(&function, hazards);
            }
            [b"edge", kind, name, used_kind, used] => {
                let user = (Kind::named(kind)?, key(name));
                self.mark(&user, Hazards::empty());
                match used_kind {
                    b"write" => self.mark(&user, Hazards::WRITES),
                    b"catalog" => self.mark(&user, Hazards::PRIMARY),
                    _ => self.link(&user, (Kind::named(used_kind)?, key(used))),
                }
            }
            [b"on primary", name] => self.mark(&(Kind::Relation, key(name)), Hazards::PRIMARY),
            [b"serializable", role] => drop(self.facts.serializable.insert(role.to_vec())),
            _ => return Err(Malformed),
        }
        Ok(())
    }

    /// In SQL or PL/pgSQL.
    pub(in crate::catalog) fn add_source(&mut self, name: &[u8], source: &[u8], escapes: bool) {
        let user = (Kind::Function, key(name));
        Uses::in_source(source, escapes, |found| match found {
            Use::Call(call) if call.asks_role() => self.mark(&user, Hazards::PRIMARY),
            Use::Call(call) => self.link(&user, (Kind::Function, key(&call.name.bytes))),
            Use::Field(name) => self.link(&user, (Kind::Field, key(&name.bytes))),
            Use::Relation { schema: Some(schema), .. } if schema.is("information_schema") => {
                self.mark(&user, Hazards::PRIMARY);
            }
            Use::Relation { name, .. } => self.link(&user, (Kind::Relation, key(&name.bytes))),
            Use::Operator(text) => {
                let is_sign = |byte: &&u8| b"+-*/<>=~!@#%^&|`?".contains(byte);
                let name = text.iter().take(63).take_while(is_sign).copied().collect();
                self.link(&user, (Kind::Operator, name));
            }
            Use::Temporary => self.mark(&user, Hazards::SESSION),
            Use::Write => self.mark(&user, Hazards::WRITES),
            Use::ObjectName | Use::Into => {}
        });
    }

    fn mark(&mut self, object: &Object, hazards: Hazards) {
        self.nodes.entry(object.clone()).or_default().hazards |= hazards;
    }

    fn link(&mut self, user: &Object, used: Object) {
        self.nodes.entry(used).or_default().users.insert(user.clone());
    }

    /// `watched` knows what each function and view does to the session.
    pub(in crate::catalog) fn finish(mut self, watched: &Catalog) -> Facts {
        for ((kind, name), node) in &mut self.nodes {
            let Some(reach) = watched.reach(name) else { continue };
            node.hazards |= Hazards::of_flags(match kind {
                Kind::Function if !reach.is_view => reach.flags,
                // Its other flags may come from rules that only a write sets off.
                Kind::Relation => reach.flags & Flags::SETS,
                _ => Flags::empty(),
            });
        }
        self.spread();
        let mut facts = self.facts;
        for ((kind, name), Node { hazards, .. }) in self.nodes {
            match kind {
                _ if hazards.is_empty() => {}
                Kind::Operator => drop(facts.operators.insert(name, hazards)),
                Kind::Field => facts.fields.add(name, hazards),
                // Whatever is called or read from is taken to read, without being listed.
                _ if hazards == Hazards::READS => {}
                Kind::Function => facts.functions.add(name, hazards),
                Kind::Relation => facts.relations.add(name, hazards),
            }
        }
        facts
    }

    /// Gives every object the hazards of all that it uses. But a function's own declaration
    /// outranks the volatility of built-ins that write nothing, such as `clock_timestamp`.
    fn spread(&mut self) {
        let mut changed: Vec<_> = self.nodes.keys().cloned().collect();
        while let Some(used) = changed.pop() {
            let Some(node) = self.nodes.get(&used).filter(|node| !node.hazards.is_empty()) else {
                continue;
            };
            let (hazards, users) = (node.hazards, node.users.clone());
            let is_builtin = used.0 == Kind::Function && !node.is_own;
            for user in users {
                let Node { hazards: known, is_own, .. } =
                    self.nodes.entry(user.clone()).or_default();
                let hazards =
                    if is_builtin && *is_own { hazards - Hazards::VOLATILE } else { hazards };
                if !known.contains(hazards) {
                    *known |= hazards;
                    changed.push(user);
                }
            }
        }
    }
}

impl Kind {
    fn named(name: &[u8]) -> Result<Self, Malformed> {
        match name {
            b"function" => Ok(Self::Function),
            b"relation" => Ok(Self::Relation),
            b"operator" => Ok(Self::Operator),
            _ => Err(Malformed),
        }
    }
}
