//! `${NAME}` in strings.

use std::env::VarError;

/// Each message continues a sentence that begins with a key's name.
#[derive(Debug, PartialEq, thiserror::Error)]
pub(super) enum ExpandError {
    #[error("uses the environment variable {0}, which is not set")]
    Unset(String),
    #[error("uses the environment variable {0}, which is not valid UTF-8")]
    NotUnicode(String),
    #[error("has a `${{` that is not followed by a variable's name and `}}`")]
    Malformed,
}

/// Replaces each `${NAME}` and `${NAME-default}`, and `$${` by `${`. Any other `$` is itself, and what a variable holds
/// is not expanded again.
pub(super) fn expand(
    text: &str,
    variable: &dyn Fn(&str) -> Result<String, VarError>,
) -> Result<String, ExpandError> {
    let mut expanded = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once("${") {
        expanded.push_str(before);
        if before.ends_with('$') {
            expanded.push('{');
            rest = after;
            continue;
        }
        let (inside, after) = after.split_once('}').ok_or(ExpandError::Malformed)?;
        let (name, default) =
            inside.split_once('-').map_or((inside, None), |it| (it.0, Some(it.1)));
        if !is_name(name) {
            return Err(ExpandError::Malformed);
        }
        expanded.push_str(&variable(name).or_else(|error| match (error, default) {
            (VarError::NotPresent, Some(default)) => Ok(default.to_owned()),
            (VarError::NotPresent, None) => Err(ExpandError::Unset(name.to_owned())),
            (VarError::NotUnicode(_), _) => Err(ExpandError::NotUnicode(name.to_owned())),
        })?);
        rest = after;
    }
    Ok(expanded + rest)
}

/// Whether `text` is one `${NAME}` and nothing else.
pub(super) fn is_one_variable(text: &str) -> bool {
    text.strip_prefix("${").and_then(|rest| rest.strip_suffix('}')).is_some_and(is_name)
}

/// The string that expands to `text`.
pub(super) fn escape(text: &str) -> String {
    text.replace("${", "$${")
}

/// The same for text that a variable may follow. A `$` at its end would escape that variable, so it
/// is written as the default of one that nobody sets.
pub(super) fn escape_beside_variable(text: &str) -> String {
    let start = text.trim_end_matches('$');
    escape(start) + &"${LITERAL_DOLLAR-$}".repeat(text.len() - start.len())
}

fn is_name(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn variable(name: &str) -> Result<String, VarError> {
        (name == "A").then(|| "${B}".to_owned()).ok_or(VarError::NotPresent)
    }

    #[test]
    fn a_value_is_not_expanded_again_and_a_lone_dollar_stays() {
        assert_eq!(expand("$$a$ ${A}${A} $${A}", &variable).unwrap(), "$$a$ ${B}${B} ${A}");
    }

    #[test]
    fn a_default_stands_in_for_a_variable_that_is_not_set() {
        assert_eq!(expand("${A-x} ${B-y-z} ${B-}.", &variable).unwrap(), "${B} y-z .");
    }

    #[test]
    fn anything_but_a_name_in_the_braces_is_an_error() {
        for text in ["${", "${}", "${A", "${1}", "${A:-x}"] {
            assert_eq!(expand(text, &variable), Err(ExpandError::Malformed), "{text}");
        }
    }

    proptest! {
        #[test]
        fn escaped_text_expands_to_itself(text in "[${}A]{0,12}") {
            prop_assert_eq!(expand(&escape(&text), &variable), Ok(text));
        }
    }
}
