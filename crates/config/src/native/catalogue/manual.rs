//! What the manual says of each key.
//!
//! A heading of the manual names tables in backquotes, and each row below it that begins with a key
//! gives that key's default and meaning in those tables.

/// The title of a server's table, which has no header of its own.
pub(in crate::native) const SERVER: &str = "Server";

pub(in crate::native) struct Row<'a> {
    /// Its header, such as `[http.backend.NAME]`, or `[]` for the top of the file, or [`SERVER`].
    pub(in crate::native) table: &'a str,
    pub(in crate::native) key: &'a str,
    #[cfg_attr(not(test), expect(dead_code, reason = "a test compares it with the model's"))]
    pub(in crate::native) default: &'a str,
    /// In Markdown.
    pub(in crate::native) meaning: &'a str,
}

pub(in crate::native) fn rows(manual: &str) -> Vec<Row<'_>> {
    let (mut rows, mut in_heading, mut tables) = (Vec::new(), Vec::new(), Vec::new());
    for line in manual.lines() {
        if line == "## The top of the file" {
            in_heading = vec!["[]"];
        } else if line.starts_with("## ") {
            in_heading = line.split('`').filter(|part| part.starts_with('[')).collect();
        } else if line.starts_with("| Key | Default |") {
            tables.clone_from(&in_heading);
        } else if line.starts_with("| Server key | Default |") {
            tables = vec![SERVER];
        } else if !line.starts_with('|') {
            tables.clear();
        } else if let Some([key, default, meaning]) = cells(line) {
            rows.extend(tables.iter().map(|table| Row { table, key, default, meaning }));
        }
    }
    rows
}

fn cells(line: &str) -> Option<[&str; 3]> {
    let (key, rest) = line.strip_prefix("| `")?.split_once("` | ")?;
    let (default, meaning) = rest.split_once(" | ")?;
    Some([key, default, meaning.trim_end_matches([' ', '|'])])
}
