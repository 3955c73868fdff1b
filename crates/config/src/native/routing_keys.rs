//! The keys that send reads to standbys.

use super::forms::{Choice, Form, OneOrMore, one_or_list, quote};
use super::keys::{Table, Visitor};
use super::node::{Context, Failure, Node};
use super::units::{Flag, Time};
use crate::routing::{ReadRule, Routing, Whole};

pub(super) fn routing(routing: &mut Routing, keys: &mut impl Visitor) {
    keys.key("route_reads", &mut routing.route_reads, Flag);
    keys.key("read_your_writes", &mut routing.read_your_writes, Choice::new());
    keys.key("max_replay_wait", &mut routing.max_replay_wait, Time::FROM_ZERO);
    keys.key("write_functions", &mut routing.write_functions, Functions);
    keys.key("read_functions", &mut routing.read_functions, Functions);
    keys.list("read_rule", &mut routing.rules);
}

impl Table for ReadRule {
    fn blank() -> Self {
        Self::default()
    }

    fn visit(&mut self, keys: &mut impl Visitor) {
        keys.key("user", &mut self.user, OneOrMore(Anchored));
        keys.key("database", &mut self.database, OneOrMore(Anchored));
        keys.key("application_name", &mut self.application_name, OneOrMore(Anchored));
        keys.key("query", &mut self.query, OneOrMore(Anchored));
        keys.required("to", &mut self.to, Choice::new());
    }
}

struct Anchored;

impl Form for Anchored {
    type Value = Whole;

    fn read(&self, node: &Node<'_>, context: &mut Context<'_>) -> Result<Whole, Failure> {
        let text = node.string("a regular expression in quotes", context)?;
        Whole::new(&text).map_err(|fault| {
            node.problem(format!("is not a valid regular expression: {fault}")).into()
        })
    }

    fn write(&self, value: &Whole) -> Option<String> {
        Some(quote(value.as_str()))
    }
}

/// Unlike a rule's condition, it means just one thing when it is empty.
struct Functions;

impl Form for Functions {
    type Value = Vec<Whole>;

    fn read(&self, node: &Node<'_>, context: &mut Context<'_>) -> Result<Self::Value, Failure> {
        one_or_list(node, context, |node, context| Anchored.read(node, context))
    }

    fn write(&self, values: &Self::Value) -> Option<String> {
        OneOrMore(Anchored).write(values)
    }
}
