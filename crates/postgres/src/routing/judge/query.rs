//! What one query needs of its server.

use stillwell_config::routing::OtherFunctions;

use super::Rules;
use super::overrides::Listing;
use crate::catalog::{Catalog, Facts, Hazards};
use crate::sql::{Call, Spelling, Use, Uses};

/// What drivers call as they connect or ping. Any other function may read a relation.
const READ_NOTHING: [&str; 11] = [
    "set_config",
    "current_setting",
    "version",
    "current_database",
    "current_schema",
    "current_schemas",
    "pg_backend_pid",
    "pg_is_in_recovery",
    "now",
    "cast",
    "values",
];

/// Words of SQL's own that a parenthesis may follow, and that so look like calls.
const SYNTAX: &str = "all and any array as between by case cast char coalesce cube decimal distinct \
    else except exists explain filter from greatest group grouping having ilike in intersect join \
    lateral least like limit materialized not nullif numeric offset on or over rollup row select \
    sets some then time timestamp union using values varchar varying when where";

#[derive(Default)]
pub(super) struct Needs {
    pub(super) hazards: Hazards,
    /// Its own text writes or locks rows.
    pub(super) writes: bool,
    /// It calls one of the `write_functions`.
    pub(super) is_listed: bool,
    /// It calls a function that `other_functions` sends to the primary.
    pub(super) is_unlisted: bool,
    /// It calls one that `other_functions` lets a standby try, but that may write on the primary.
    pub(super) may_write: bool,
}

impl Needs {
    pub(super) fn of(uses: Uses<'_, '_>, rules: &Rules, catalog: &Catalog) -> Self {
        let (mut needs, facts) = (Self::default(), catalog.facts());
        for found in uses {
            let hazards = match found {
                Use::Write | Use::Into => return Self { writes: true, ..needs },
                Use::Call(call) => {
                    let listing = rules.listing(call.schema.as_ref(), &call.name, facts);
                    needs.is_unlisted |= rules.other_functions == OtherFunctions::Primary
                        && listing.is_none()
                        && !SYNTAX.split(' ').any(|word| call.name.is(word));
                    let mut hazards = of_call(&call, catalog);
                    if rules.other_functions == OtherFunctions::Standby
                        && !hazards.contains(Hazards::SESSION)
                    {
                        needs.may_write |= listing.is_none() && hazards.contains(Hazards::WRITES);
                        hazards -= Hazards::VOLATILE | Hazards::WRITES;
                    }
                    needs.heed(listing, hazards)
                }
                Use::Field(name) => match facts.map(|facts| facts.field(&name)) {
                    Some(hazards) if !hazards.is_empty() => {
                        needs.heed(rules.listing(None, &name, facts), hazards)
                    }
                    _ => continue,
                },
                Use::Relation { schema, name } => of_relation(schema.as_ref(), &name, facts),
                Use::Operator(text) => facts.map(|facts| facts.operator(text)).unwrap_or_default(),
                Use::ObjectName => Hazards::PRIMARY | Hazards::READS,
                Use::Temporary => Hazards::SESSION | Hazards::WRITES,
            };
            needs.hazards |= hazards;
        }
        needs
    }

    /// What is left of a function's hazards.
    fn heed(&mut self, listing: Option<Listing>, hazards: Hazards) -> Hazards {
        self.is_listed |= listing == Some(Listing::Write);
        match listing {
            Some(Listing::Read) if !hazards.contains(Hazards::SESSION) => Hazards::READS,
            _ => hazards,
        }
    }
}

fn of_call(call: &Call<'_>, catalog: &Catalog) -> Hazards {
    let name = &call.name;
    let mut hazards = match catalog.facts() {
        Some(facts) => facts.function(name),
        None => {
            let flags = catalog.reach(&name.bytes).map(|reach| reach.flags).unwrap_or_default();
            Hazards::of_flags(flags) | Hazards::of_builtin(name)
        }
    };
    if call.sets_session() {
        hazards |= Hazards::SESSION;
    }
    if call.asks_role() {
        hazards |= Hazards::PRIMARY;
    }
    if !READ_NOTHING.iter().any(|known| name.is(known)) {
        hazards |= Hazards::READS;
        if catalog.facts().is_none() {
            hazards |= Hazards::WRITES;
        }
    }
    hazards
}

fn of_relation(
    schema: Option<&Spelling<'_>>,
    name: &Spelling<'_>,
    facts: Option<&Facts>,
) -> Hazards {
    let is_system =
        |schema: &Spelling<'_>| schema.starts_with("pg_") || schema.is("information_schema");
    Hazards::READS
        | match facts {
            _ if schema.is_some_and(is_system) => Hazards::PRIMARY,
            Some(facts) => facts.relation(name),
            None if name.starts_with("pg_") => Hazards::PRIMARY,
            // It may be a view of anything.
            None => Hazards::WRITES,
        }
}
