//! The patterns of an ACL, and the ways to match them.

use super::pcre;
use crate::import::draft;
use crate::import::report::Fault;
use crate::policy::{self, Pattern};

pub(super) fn native_method(method: &str) -> Option<&'static str> {
    Some(match method {
        "str" => "exact",
        "beg" => "prefix",
        "end" => "suffix",
        "sub" => "contains",
        "dom" => "labels",
        "dir" => "segments",
        "reg" => "regex",
        "ip" => "network",
        "int" => "number",
        _ => return None,
    })
}

pub(super) fn operator(word: &str) -> Option<&'static str> {
    let signs = [("eq", ""), ("ge", ">="), ("gt", ">"), ("le", "<="), ("lt", "<")];
    signs.iter().find(|(name, _)| *name == word).map(|(_, sign)| *sign)
}

/// An operator holds for all the numbers that follow it.
pub(super) fn numbers(words: &[String]) -> Result<Vec<String>, Fault> {
    let (mut sign, mut numbers) = ("", Vec::new());
    for word in words {
        if let Some(next) = operator(word) {
            sign = next;
            continue;
        }
        let is_range =
            word.get(1..).is_some_and(|it| it.contains('-')) && !draft::has_variable(word);
        let number =
            format!("{sign}{}", if is_range { word.replace('-', ":") } else { word.clone() });
        if !draft::has_variable(word)
            && (word.starts_with(['<', '>']) || policy::range(&number).is_none())
        {
            let help = "write one such as `5`, `1:9` or `gt 5`";
            return Err(Fault::new("this ACL has a pattern that is no number").help(help));
        }
        numbers.push(number);
    }
    Ok(numbers)
}

/// Patterns in hexadecimal as texts if they are legible, or else as regular expressions, with that method.
pub(super) fn binary(words: &[String]) -> Result<(&'static str, Vec<String>), Fault> {
    let bytes = |word: &String| {
        let byte = |at| u8::from_str_radix(word.get(at..at + 2)?, 16).ok();
        (0..word.len()).step_by(2).map(byte).collect::<Option<Vec<_>>>()
    };
    let all = words.iter().map(bytes).collect::<Option<Vec<_>>>();
    let all =
        all.ok_or(Fault::new("this ACL has a pattern that is not pairs of hexadecimal digits"))?;
    if all.iter().flatten().all(|byte| (b' '..=b'~').contains(byte)) {
        return Ok(("str", all.iter().map(|it| String::from_utf8_lossy(it).into()).collect()));
    }
    let escaped =
        |bytes: &Vec<u8>| bytes.iter().map(|it| format!(r"\x{it:02X}")).collect::<String>();
    Ok(("reg", all.iter().map(|it| format!("^{}$", escaped(it))).collect()))
}

/// A version of TLS such as `3.1`, or a range of them, in whole numbers.
pub(super) fn version(word: &str) -> String {
    let number = |version: &str| {
        let (major, minor) = version.split_once('.').unwrap_or((version, "0"));
        Some(
            (u32::from(major.parse::<u16>().ok()?) << 16 | u32::from(minor.parse::<u16>().ok()?))
                .to_string(),
        )
    };
    let bounds =
        word.split([':', '-']).map(|bound| number(bound).unwrap_or_else(|| bound.to_owned()));
    bounds.collect::<Vec<_>>().join(":")
}

pub(super) fn network(word: &str) -> Result<String, Fault> {
    match policy::network(if word == "localhost" { "127.0.0.1" } else { word }) {
        _ if draft::has_variable(word) => Ok(word.to_owned()),
        Some(one) if one.prefix_len() == one.max_prefix_len() => Ok(one.addr().to_string()),
        Some(network) => Ok(network.to_string()),
        None => Err(Fault::new(format!("`{word}` is not an IP address or a network"))
            .help("a host's name is not looked up here: write its addresses")),
    }
}

pub(super) fn regex(word: &str) -> Result<String, Fault> {
    let word = pcre::respelt(word);
    match Pattern::new(&word) {
        Err(fault) if !draft::has_variable(&word) => {
            let help = "write it without look-around or back-references, with `!` and several ACLs if need be";
            Err(Fault::new(format!("this regular expression cannot be used: {fault}")).help(help))
        }
        _ => Ok(word),
    }
}
