//! What the server is asked, and what its rows mean. Any role may read all of it, and none of it
//! waits for a lock on a user's table.

use std::collections::HashMap;

use super::facts::{self, Survey};
use super::graph::Graph;
use super::{Catalog, Sequences, builtins, tree};
use crate::wire::{Fields, Malformed};

/// Changes whenever a function, a view or a default does. OIDs below 16384 are the system's.
const SUMMARY: &str = "\
current_setting('server_version_num'),
  (SELECT max(seqcache) FROM pg_sequence),
  concat_ws(' ',
    (SELECT count(*) || ' ' || sum(hashtext(oid || ' ' || xmin)) FROM pg_proc WHERE oid >= 16384),
    (SELECT count(*) || ' ' || sum(hashtext(r.oid || ' ' || r.xmin || ' ' || c.relname))
     FROM pg_rewrite r JOIN pg_class c ON c.oid = r.ev_class WHERE r.oid >= 16384)),
  (SELECT sum(hashtext(concat_ws(' ', setdatabase, setrole, setconfig))) FROM pg_db_role_setting
   WHERE setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = current_database())))";

pub(super) struct Summary {
    version: u32,
    pub(super) sequences: Sequences,
    code: Vec<u8>,
    /// Empty if the facts for standbys are not wanted.
    pub(super) facts: Vec<u8>,
    pub(super) defaults: Vec<u8>,
}

impl Summary {
    pub(super) fn query(wants_facts: bool) -> String {
        let facts = if wants_facts { facts::digest() } else { "NULL".to_owned() };
        format!("SELECT {SUMMARY}, {facts}")
    }

    pub(super) fn parse(row: &[u8]) -> Result<Self, Malformed> {
        let [version, cache, code, defaults, facts] = columns(row)?[..] else {
            return Err(Malformed);
        };
        Ok(Self {
            version: String::from_utf8_lossy(version).parse().map_err(|_| Malformed)?,
            sequences: match cache {
                b"" => Sequences::None,
                b"1" => Sequences::Uncached,
                _ => Sequences::Cached,
            },
            code: code.to_vec(),
            facts: facts.to_vec(),
            defaults: defaults.to_vec(),
        })
    }

    pub(super) fn has_contents_of(&self, other: &Self) -> bool {
        (&self.code, &self.facts, self.sequences) == (&other.code, &other.facts, other.sequences)
    }

    /// The queries whose rows [`Contents`] takes, in this order.
    pub(super) fn content_queries(&self) -> Vec<String> {
        let body = if self.version >= 140_000 { "prosqlbody" } else { "NULL" };
        let mut queries = Vec::new();
        if !self.code.is_empty() {
            queries.extend(Self::code_queries(body));
        }
        if !self.facts.is_empty() {
            queries.extend(facts::queries(body));
        }
        queries
    }

    fn code_queries(body: &str) -> [String; 4] {
        let names: Vec<_> = builtins::all()
            .map(|(name, _)| name)
            .chain(["set_config", "current_setting"])
            .collect();
        let watched =
            format!("pg_proc WHERE oid < 16384 AND proname = ANY ('{{{}}}')", names.join(","));
        let builtins = format!("SELECT 'builtin', oid, proname FROM {watched}");
        // Trees are large, so only those are sent that call a watched built-in, write, or have a
        // constant with a dot.
        let trees = format!(
            "SELECT CASE WHEN octet_length(tree) > {SIZE_LIMIT} THEN 'large' ELSE 'tree' END,
               name, CASE WHEN octet_length(tree) <= {SIZE_LIMIT} THEN tree END
             FROM (SELECT proname, concat(proargdefaults, {body}) FROM pg_proc WHERE oid >= 16384
                   UNION ALL SELECT c.relname, r.ev_action::text FROM {RULES}) AS trees (name, tree)
             WHERE tree ~ (SELECT ':funcid (' || string_agg(oid::text, '|') || ') |:commandType [2-5] \
                                   |:consttype (25|1043) [^{{}}]* 46 ' FROM {watched})"
        );
        let functions = format!(
            "SELECT CASE WHEN octet_length(prosrc) > {SIZE_LIMIT} THEN 'large' ELSE 'function' END,
               proname, CASE WHEN octet_length(prosrc) <= {SIZE_LIMIT} THEN prosrc END,
               lanname, probin, provolatile, 'standard_conforming_strings=off' = ANY (proconfig),
               pronamespace::regnamespace::text ~ '^pg_temp_'
             FROM pg_proc p JOIN pg_language l ON l.oid = prolang WHERE p.oid >= 16384"
        );
        let uses = format!(
            "SELECT DISTINCT 'use', name, coalesce(p.proname, c.relname)
             FROM (SELECT 'pg_proc'::regclass, oid, proname FROM pg_proc WHERE oid >= 16384
                   UNION ALL SELECT 'pg_rewrite'::regclass, r.oid, c.relname FROM {RULES})
               AS users (class, id, name)
             JOIN pg_depend d ON d.classid = class AND d.objid = id
             LEFT JOIN pg_operator o ON refclassid = 'pg_operator'::regclass AND o.oid = refobjid
             LEFT JOIN pg_proc p ON p.oid =
               CASE WHEN refclassid = 'pg_proc'::regclass THEN refobjid ELSE o.oprcode::oid END
             LEFT JOIN pg_class c
               ON refclassid = 'pg_class'::regclass AND c.oid = refobjid AND c.relhasrules
             WHERE coalesce(p.proname, c.relname) IS NOT NULL"
        );
        [builtins, trees, functions, uses]
    }
}

/// Reading a materialized view runs nothing.
const RULES: &str =
    "pg_rewrite r JOIN pg_class c ON c.oid = r.ev_class WHERE r.oid >= 16384 AND c.relkind <> 'm'";

/// A longer source or tree is not read, and counts as opaque.
const SIZE_LIMIT: usize = 8 << 20;

pub(super) struct Contents {
    graph: Graph,
    survey: Option<Survey>,
    /// By OID.
    builtins: HashMap<String, String>,
}

impl Contents {
    pub(super) fn new(summary: &Summary) -> Self {
        let survey = (!summary.facts.is_empty()).then(Survey::default);
        Self { graph: Graph::new(), survey, builtins: HashMap::new() }
    }

    pub(super) fn hear(&mut self, row: &[u8]) -> Result<(), Malformed> {
        let (graph, text) = (&mut self.graph, String::from_utf8_lossy);
        let row = columns(row)?;
        match row[..] {
            [b"builtin", oid, name] => {
                self.builtins.insert(text(oid).into(), text(name).into());
            }
            [b"tree", name, tree] => {
                graph.add_source(
                    name,
                    tree::outline(&text(tree), &self.builtins).as_bytes(),
                    false,
                );
            }
            [b"function", name, source, language, library, volatility, escapes, is_temporary] => {
                if let (Some(survey), b"sql" | b"plpgsql", b"f") =
                    (&mut self.survey, language, is_temporary)
                {
                    survey.add_source(name, source, escapes == b"t");
                }
                let is_immutable = volatility == b"i";
                graph.add_function(name, is_immutable);
                match language {
                    b"sql" | b"plpgsql" => graph.add_source(name, source, escapes == b"t"),
                    b"c" | b"internal" => {
                        graph.add_reach(name, &builtins::compiled(name, library, is_immutable))
                    }
                    _ => graph.add_foreign_source(name, source),
                }
            }
            [b"large", name, ..] => graph.add_reach(name, &builtins::unreadable()),
            [b"use", name, used] => graph.add_use(name, used),
            _ => self.survey.as_mut().ok_or(Malformed)?.hear(&row)?,
        }
        Ok(())
    }

    pub(super) fn finish(self, sequences: Sequences) -> Catalog {
        let catalog = self.graph.finish(sequences);
        Catalog { facts: self.survey.map(|survey| Box::new(survey.finish(&catalog))), ..catalog }
    }
}

/// The values in a DataRow. A null is empty.
pub(super) fn columns(row: &[u8]) -> Result<Vec<&[u8]>, Malformed> {
    let mut fields = Fields(row);
    (0..fields.u16()?).map(|_| Ok(fields.value()?.unwrap_or_default())).collect()
}
