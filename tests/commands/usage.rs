use crate::support::{finish, stillwell};

const MANUAL: &str = include_str!("../../docs/commands.md");

#[test]
fn every_command_and_flag_in_the_help_is_in_the_manual() {
    let help = finish(stillwell().arg("--help")).success();
    for command in ["run", "check", "postgres", "http", "demo"] {
        assert!(help.contains(&format!("\n  {command} ")), "{help}");
        assert!(MANUAL.contains(&format!("\n## {command}\n")), "{command}");
        let help = finish(stillwell().args([command, "--help"])).success();
        let words = help.split(|next: char| !next.is_ascii_lowercase() && next != '-');
        for flag in words.filter(|word| word.starts_with("--") && *word != "--help") {
            assert!(MANUAL.contains(&format!("`{flag}`")), "{command} {flag} is not in the manual");
        }
    }
}

#[test]
fn the_version_is_the_packages() {
    let expected = concat!("stillwell ", env!("CARGO_PKG_VERSION"));
    assert_eq!(finish(stillwell().arg("--version")).success(), expected);
}

#[test]
fn a_command_line_that_cannot_be_parsed_ends_with_status_2() {
    for (arguments, message) in [
        ("", "Usage:"),
        ("chekc file", "'check'"),
        ("run", "<FILE>"),
        ("postgres", "<SERVER>"),
        ("postgres localhost --pool-mode transactions", "'transaction'"),
        ("postgres localhost --pool-size 0", "--pool-size"),
        ("postgres localhost --users-file users", "--auth"),
        ("http localhost --workers 0", "--workers"),
        ("ctl pause --timeout 18446744073709551615s1000000000ns", "a duration such as"),
        ("demo --seconds soon", "--seconds"),
    ] {
        let finished = finish(stillwell().args(arguments.split_whitespace()));
        assert_eq!(finished.status.code(), Some(2), "{arguments}");
        assert!(finished.stderr.contains(message), "{finished:?}");
    }
}
