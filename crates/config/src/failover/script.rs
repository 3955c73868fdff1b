//! A shell command with placeholders.
//!
//! No value is ever written into the command. Each placeholder becomes a reference to a variable,
//! whose value a shell does not parse, and is quoted so that the value is neither split nor globbed.

use std::fmt;
use std::str::{Chars, FromStr};

use super::Placeholder;

#[derive(Clone, Debug, PartialEq)]
pub struct Script {
    source: String,
    text: String,
    /// Each with whether it stands in quotes.
    uses: Vec<(Placeholder, bool)>,
}

/// Each message continues a sentence that begins with a key's name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ScriptError {
    #[error("has `%{0}`, which is no placeholder")]
    Unknown(char),
    #[error("ends in a lone `%`")]
    Lone,
    #[error("has `%{0}` {1}, where its value can't be kept as text")]
    Misplaced(char, &'static str),
    #[error("has a {0} that is never closed")]
    Unclosed(&'static str),
}

impl Script {
    /// For `sh -c`, with the variables of [`Script::placeholders`] in its environment.
    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn placeholders(&self) -> impl Iterator<Item = Placeholder> {
        self.uses.iter().map(|&(placeholder, _)| placeholder)
    }

    /// Those whose values seem to be handed to a second shell, each with the program that does so.
    pub(super) fn parsed_again(&self) -> impl Iterator<Item = (Placeholder, &str)> {
        let words = self.source.split(|next: char| next.is_whitespace() || ";&|(`".contains(next));
        let words = words.filter_map(|word| word.trim_matches(['"', '\'']).rsplit('/').next());
        let find = |names: &[&str]| words.clone().find(|word| names.contains(word));
        let joiner = find(&["ssh", "rsh", "eval", "su"]);
        // These parse one argument, and pass the rest on as they are.
        let shell = find(&["sh", "bash", "dash", "ksh", "zsh", "runuser", "flock"])
            .filter(|_| words.clone().any(|word| word.starts_with('-') && word.ends_with('c')));
        self.uses.iter().filter_map(move |&(placeholder, is_quoted)| {
            Some((placeholder, joiner.or(shell.filter(|_| is_quoted))?))
        })
    }
}

/// Writes the form that [`FromStr`] reads.
impl fmt::Display for Script {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.source)
    }
}

impl FromStr for Script {
    type Err = ScriptError;

    fn from_str(source: &str) -> Result<Self, ScriptError> {
        let script = Self { source: source.to_owned(), text: String::new(), uses: Vec::new() };
        let mut rewriter = Rewriter { rest: source.chars(), script, open: Vec::new(), lost: None };
        while let Some(next) = rewriter.rest.next() {
            rewriter.take(next)?;
        }
        match (rewriter.lost, rewriter.open.last()) {
            (None, Some(Open::Single | Open::Double)) => Err(ScriptError::Unclosed("quote")),
            (None, Some(Open::Backquotes)) => Err(ScriptError::Unclosed("backquote")),
            (None, Some(Open::Parenthesis)) => Err(ScriptError::Unclosed("`(`")),
            (None, Some(Open::Braces)) => Err(ScriptError::Unclosed("`${`")),
            _ => Ok(rewriter.script),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Open {
    Single,
    Double,
    Backquotes,
    Braces,
    Parenthesis,
    /// The second parenthesis of `$((` or `((`.
    Arithmetic,
    Comment,
}

struct Rewriter<'a> {
    rest: Chars<'a>,
    script: Script,
    open: Vec<Open>,
    /// Set by syntax that isn't followed here, after which the quoting is unknown.
    lost: Option<&'static str>,
}

impl Rewriter<'_> {
    fn take(&mut self, next: char) -> Result<(), ScriptError> {
        if next == '%' {
            return self.percent();
        }
        let begins_word = self.script.text.chars().next_back().is_none_or(|last| {
            let is_escaped =
                self.script.text.strip_suffix(last).is_some_and(|it| it.ends_with('\\'));
            " \t\n;&|(".contains(last) && !is_escaped
        });
        self.script.text.push(next);
        match (self.open.last(), next) {
            (Some(Open::Single), '\'') | (Some(Open::Comment), '\n') => drop(self.open.pop()),
            (Some(Open::Single | Open::Comment), _) => {}
            (_, '\\') => {
                self.refuse_placeholder("after a backslash")?;
                let escaped = self.rest.clone().next().filter(|&next| next != '%');
                self.script.text.extend(escaped.and_then(|_| self.rest.next()));
            }
            (Some(Open::Backquotes), '`') | (Some(Open::Double), '"') => drop(self.open.pop()),
            (Some(Open::Backquotes), _) => {}
            (_, '`') => self.open.push(Open::Backquotes),
            (_, '$') => self.dollar()?,
            (Some(Open::Double), _) => {}
            (_, '"') => self.open.push(Open::Double),
            (Some(Open::Braces), '\'') => self.lose("after a single quote in `${ }`"),
            (Some(Open::Braces), '}') => drop(self.open.pop()),
            (Some(Open::Braces), _) => {}
            (_, '\'') => self.open.push(Open::Single),
            (_, '(') => self.parenthesis(),
            (Some(Open::Parenthesis | Open::Arithmetic), ')') => drop(self.open.pop()),
            (_, '#') if begins_word => self.open.push(Open::Comment),
            (_, '<') if self.is_next("<") => self.lose("in or after a here-document"),
            // Its patterns end in a parenthesis that closes nothing.
            (Some(Open::Parenthesis), 'c') if begins_word && self.is_next("ase ") => {
                self.lose("after a `case` in parentheses");
            }
            _ => {}
        }
        Ok(())
    }

    fn percent(&mut self) -> Result<(), ScriptError> {
        let letter = self.rest.next().ok_or(ScriptError::Lone)?;
        if letter == '%' {
            self.script.text.push('%');
            return Ok(());
        }
        let placeholder = Placeholder::ALL.into_iter().find(|known| known.letter == letter);
        let placeholder = placeholder.ok_or(ScriptError::Unknown(letter))?;
        let enclosing = self.open.iter().find_map(|open| match open {
            Open::Backquotes => Some("in backquotes"),
            Open::Braces => Some("in `${ }`"),
            Open::Arithmetic => Some("in `$(( ))`"),
            _ => None,
        });
        if let Some(place) = self.lost.or(enclosing) {
            return Err(ScriptError::Misplaced(letter, place));
        }
        let (before, after) = match self.open.last() {
            Some(Open::Double) => ("", ""),
            Some(Open::Single) => ("'\"", "\"'"),
            _ => ("\"", "\""),
        };
        self.script.text += &format!("{before}${{{}}}{after}", placeholder.variable);
        let is_quoted = self.open.iter().any(|open| matches!(open, Open::Single | Open::Double));
        self.script.uses.push((placeholder, is_quoted));
        Ok(())
    }

    fn dollar(&mut self) -> Result<(), ScriptError> {
        self.refuse_placeholder("after `$`")?;
        if self.copy('(') {
            self.parenthesis();
        } else if self.copy('{') {
            self.open.push(Open::Braces);
        } else if self.is_next("[") || self.is_next("'") && self.open.last() != Some(&Open::Double)
        {
            self.lose("after `$'` or `$[`");
        } else {
            self.copy('$');
        }
        Ok(())
    }

    fn parenthesis(&mut self) {
        self.open.push(Open::Parenthesis);
        if self.copy('(') {
            self.open.push(Open::Arithmetic);
        }
    }

    fn refuse_placeholder(&self, place: &'static str) -> Result<(), ScriptError> {
        let letter = self.rest.as_str().strip_prefix('%').and_then(|rest| rest.chars().next());
        match letter {
            Some(letter) if letter != '%' => Err(ScriptError::Misplaced(letter, place)),
            _ => Ok(()),
        }
    }

    fn lose(&mut self, place: &'static str) {
        self.lost.get_or_insert(place);
    }

    fn is_next(&self, text: &str) -> bool {
        self.rest.as_str().starts_with(text)
    }

    /// Passes over `expected`, if it comes next.
    fn copy(&mut self, expected: char) -> bool {
        let is_next = self.rest.as_str().starts_with(expected);
        if is_next {
            self.script.text.extend(self.rest.next());
        }
        is_next
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use proptest::prelude::*;

    use super::*;

    /// Each argument that `arguments` come to, in brackets.
    fn seen(arguments: &str, value: &str) -> String {
        let script: Script = format!("printf '[%%s]' {arguments}").parse().unwrap();
        let variables = script.placeholders().map(|placeholder| (placeholder.variable, value));
        let output = Command::new("/bin/sh").args(["-c", script.text()]).envs(variables).output();
        String::from_utf8(output.unwrap().stdout).unwrap()
    }

    #[test]
    fn a_value_is_one_piece_of_text_however_it_is_quoted() {
        for (arguments, expected) in [
            (r#"%D "%D" '%D' a%Db "a'%D'b" 'a"%D"b'"#, r#"[@][@][@][a@b][a'@'b][a"@"b]"#),
            (r#"\"%D\' "\"%D" '\'%D \\%D \%%"#, r#"["@']["@][\@][\@][%]"#),
            (r#""$(printf %%s. %D '%D')" "${NOT_SET:-"}"}%D" $((1 %% 2))%D"#, "[@.@.][}@][1@]"),
            ("a#%D `echo a`%D a\\ #'%D' # it's %D\nprintf %%s %D", "[a#@][a@][a #@]@"),
        ] {
            for value in ["", "a  b", "*", "$(echo x)`echo y`;'\"\\ $HOME\n%h"] {
                assert_eq!(seen(arguments, value), expected.replace('@', value), "{arguments}");
            }
        }
    }

    #[test]
    fn each_mistake_is_named() {
        for (source, expected) in [
            ("date +%s", "`%s`, which is no"),
            ("a %", "lone"),
            ("a 'b", "quote that is never"),
            ("a $(b", "`(` that is never"),
            ("a \\%h", "after a backslash"),
            ("a \"$%d\"", "after `$`"),
            ("a `b %h`", "in backquotes"),
            ("a ${b:-%h}", "in `${ }`"),
            ("a $(( (1) + %D))", "in `$(( ))`"),
            ("a <<E\n%h\nE", "here-document"),
            ("a $'\\'' %h", "after `$'`"),
            ("a \"$(case b in b) c %h;; esac)\"", "`case`"),
        ] {
            let error = source.parse::<Script>().unwrap_err().to_string();
            assert!(error.contains(expected), "{source}: {error}");
        }
    }

    proptest! {
        #[test]
        fn only_placeholders_are_rewritten(source in r#"[%D'"`$(){}\\#< é\n]{0,16}"#) {
            if let Ok(script) = source.parse::<Script>() && script.uses.is_empty() {
                prop_assert_eq!(script.text(), source.replace("%%", "%"));
            }
        }
    }
}
