//! Parse trees, which is how the server keeps views, `BEGIN ATOMIC` bodies and default arguments.
//!
//! The server could print them as SQL, but would first lock every table that they name, and so
//! wait behind any migration.

use std::collections::HashMap;
use std::fmt::Write;

/// SQL with the same calls of `builtins`, which are by OID, and the same constants.
pub(super) fn outline(tree: &str, builtins: &HashMap<String, String>) -> String {
    let mut sql = String::new();
    // Each `set_config` is read only up to the next, so that the work is not quadratic.
    let mut end = tree.len();
    for (at, label) in tree.rmatch_indices(":funcid ") {
        let call = &tree[at + label.len()..end];
        match call.split(' ').next().and_then(|oid| builtins.get(oid)).map(String::as_str) {
            Some("set_config") => {
                end = at;
                let arguments = arguments(call);
                let argument = |index: usize| arguments.get(index).and_then(|node| datum(node));
                let name = argument(0).map_or("$1".to_owned(), |datum| quoted(&datum));
                let is_local = argument(2).is_some_and(|datum| datum.iter().any(|&byte| byte != 0));
                let _ = write!(sql, "SELECT set_config({name}, $2, {is_local});");
            }
            Some(name) => sql.extend(["SELECT ", name, "();"]),
            None => {}
        }
    }
    for datum in after_each(tree, ":constvalue ").filter_map(bytes) {
        if datum.contains(&b'.') {
            sql.extend(["SELECT ", &quoted(&datum), ";"]);
        }
    }
    if after_each(tree, ":commandType ").any(|kind| !kind.starts_with("1 ")) {
        sql.push_str("INSERT;");
    }
    sql
}

fn after_each<'t>(tree: &'t str, label: &'static str) -> impl Iterator<Item = &'t str> {
    tree.match_indices(label).map(move |(at, _)| &tree[at + label.len()..])
}

/// The nodes in the first list of arguments.
fn arguments(call: &str) -> Vec<&str> {
    let list = call.split_once(":args (").map_or("", |(_, list)| list);
    let (mut nodes, mut depth, mut start) = (Vec::new(), 0usize, 0);
    let mut bytes = list.bytes().enumerate();
    while let Some((at, byte)) = bytes.next() {
        match (byte, depth) {
            (b'\\', _) => drop(bytes.next()),
            (b'{', 0) => (depth, start) = (1, at),
            (b'{', _) => depth += 1,
            (b'}' | b')', 0) => break,
            (b'}', 1) => {
                nodes.push(&list[start..at]);
                depth = 0;
            }
            (b'}', _) => depth -= 1,
            _ => {}
        }
    }
    nodes
}

/// The value of a node that is a constant, and not null.
fn datum(node: &str) -> Option<Vec<u8>> {
    bytes(node.strip_prefix("{CONST ")?.split_once(":constvalue ")?.1)
}

/// Reads `3 [ 97 -61 -87 ]`.
fn bytes(value: &str) -> Option<Vec<u8>> {
    let mut words = value.split(' ').skip(1);
    words.next().filter(|&word| word == "[")?;
    Some(words.map_while(|word| word.parse::<i16>().ok()).map(|byte| byte as u8).collect())
}

/// A text's datum begins with its length, in four bytes.
fn quoted(datum: &[u8]) -> String {
    let escapes: String = datum.iter().skip(4).map(|byte| format!("\\x{byte:02x}")).collect();
    format!("E'{escapes}'")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_is_not_given_the_arguments_of_the_next() {
        let builtins = [("1".to_owned(), "set_config".to_owned())].into();
        let call = ":funcid 1 :args ({CONST :constvalue 5 [ 0 0 0 0 97 ]})";
        let sql = outline(&[&":funcid 1 ".repeat(50_000), call].concat(), &builtins);
        assert_eq!((sql.matches("$1").count(), sql.matches(r"\x61").count()), (50_000, 1));
    }
}
