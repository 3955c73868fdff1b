//! The keys of the commands that a failover runs.

use super::catalogue::schema::{self, Schema};
use super::forms::{Form, OrUnset, quote};
use super::keys::Visitor;
use super::login_forms::Verbatim;
use super::node::{Context, Failure, Node};
use super::units::Patience;
use crate::failover::{Commands, Script, ScriptError};

pub(super) fn commands(commands: &mut Commands, keys: &mut impl Visitor) {
    keys.key("failover_command", &mut commands.failover, OrUnset(Shell));
    keys.key("follow_primary_command", &mut commands.follow_primary, OrUnset(Shell));
    keys.key("failback_command", &mut commands.failback, OrUnset(Shell));
    keys.key("command_timeout", &mut commands.timeout, Patience);
}

struct Shell;

impl Form for Shell {
    type Value = Script;

    fn read(&self, node: &Node<'_>, context: &mut Context<'_>) -> Result<Script, Failure> {
        Verbatim.read(node, context)?.parse().map_err(|error: ScriptError| {
            let problem = node.problem(error.to_string());
            Failure::from(match error {
                ScriptError::Unknown(_) | ScriptError::Lone => problem.help(
                    "the placeholders are %d %h %p %D %m %H %r %R %M %P %N %S; for a `%`, write `%%`",
                ),
                ScriptError::Misplaced(..) => {
                    problem.help("set a variable first, as in `host=%h; ...`, or call a script")
                }
                ScriptError::Unclosed(_) => problem,
            })
        })
    }

    fn write(&self, script: &Script) -> Option<String> {
        Some(quote(script))
    }

    fn schema(&self) -> Schema {
        schema::filled_text()
    }
}
