//! Where PCRE, which HAProxy uses, reads a regular expression otherwise than Rust's `regex` does.

/// With the same meaning, as far as there is a way to say that.
pub(super) fn respelt(text: &str) -> String {
    let (mut output, mut rest) = (String::new(), text);
    while let Some(next) = take(&mut rest) {
        match next {
            '\\' => escape(&mut rest, &mut output),
            '[' => class(&mut rest, &mut output),
            '{' if !is_count(rest) => output += r"\{",
            _ => output.push(next),
        }
    }
    output
}

/// For `^start(?!unwanted)rest`, whose `start` is a plain text: what must match, and what must not.
pub(super) fn without_look_ahead(text: &str) -> Option<[String; 2]> {
    let (start, after) = text.strip_prefix('^')?.split_once("(?!")?;
    let (unwanted, rest) = after.split_at(outside_groups(after, ')')?);
    let is_plain = start
        .replace(r"\.", "")
        .replace(r"\/", "")
        .chars()
        .all(|it| it.is_ascii_alphanumeric() || "/-_".contains(it));
    let rest = &rest[1..];
    (is_plain && outside_groups(rest, '|').is_none() && !rest.starts_with(['*', '?', '+', '{']))
        .then(|| [format!("^{start}{rest}"), format!("^{start}(?:{unwanted})")])
}

/// The offset of the first `wanted` that is not escaped, in a class or in a group.
fn outside_groups(text: &str, wanted: char) -> Option<usize> {
    let (mut rest, mut depth, mut skipped) = (text, 0, String::new());
    loop {
        match take(&mut rest)? {
            next if next == wanted && depth == 0 => return Some(text.len() - rest.len() - 1),
            '\\' => escape(&mut rest, &mut skipped),
            '[' => class(&mut rest, &mut skipped),
            '(' => depth += 1,
            ')' => depth -= 1,
            _ => {}
        }
    }
}

fn take(rest: &mut &str) -> Option<char> {
    let next = rest.chars().next()?;
    *rest = &rest[next.len_utf8()..];
    Some(next)
}

fn escape(rest: &mut &str, output: &mut String) {
    match take(rest) {
        // They would be the bounds of a word.
        Some(sign @ ('<' | '>')) => output.push(sign),
        Some('h') => *output += "[[:blank:]]",
        Some('Z') => *output += r"\z",
        Some('Q') => {
            let text;
            (text, *rest) = rest.split_once(r"\E").unwrap_or((rest, ""));
            *output += &regex::escape(text);
        }
        Some('x') if rest.starts_with('{') => {
            *output += r"\x";
            output.extend(take(rest));
        }
        other => output.extend(['\\'].into_iter().chain(other)),
    }
}

/// PCRE has no classes in classes, and no operators on them.
fn class(rest: &mut &str, output: &mut String) {
    output.push('[');
    for start in ['^', ']'] {
        if rest.starts_with(start) {
            output.extend(take(rest));
        }
    }
    while let Some(next) = take(rest) {
        match (next, rest.strip_prefix(':').and_then(|it| it.split_once(":]"))) {
            (']', _) => return output.push(']'),
            ('[', Some((name, after))) => {
                *output += &format!("[:{name}:]");
                *rest = after;
            }
            ('\\', _) => escape(rest, output),
            ('[' | '&' | '~', _) => output.extend(['\\', next]),
            ('-', _) if [r"\w", r"\d", r"\s"].iter().any(|it| output.ends_with(it)) => {
                *output += r"\-";
            }
            _ => output.push(next),
        }
    }
}

/// Whether a `{` before `rest` begins a number of repeats.
fn is_count(rest: &str) -> bool {
    rest.starts_with(|it: char| it.is_ascii_digit())
        && rest.trim_start_matches(|it: char| it.is_ascii_digit() || it == ',').starts_with('}')
}
