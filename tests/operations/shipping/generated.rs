use std::fs;

use super::generate;
use crate::support::{Directory, finish, program, stillwell};

/// The commands that `--help` lists after `words`.
fn commands(words: &[&str]) -> Vec<String> {
    let help = finish(stillwell().args(words).arg("-h")).success();
    let list = help.split_once("Commands:\n").map_or("", |(_, rest)| rest);
    let lines = list.lines().take_while(|line| !line.is_empty());
    let names = lines.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    names.filter(|name| !["", "help"].contains(name)).map(str::to_owned).collect()
}

#[test]
fn the_man_page_passes_mandoc_and_has_every_command() {
    let directory = Directory::new().unwrap();
    let page = directory.path().join("stillwell.1");
    fs::write(&page, generate(&["man"])).unwrap();
    let mandoc = |options: &[&str]| finish(program("mandoc", "mandoc").args(options).arg(&page));
    assert_eq!(mandoc(&["-T", "lint", "-W", "warning"]).success(), "");

    // Bold and italic letters are struck twice, with a backspace between.
    let mut text = String::new();
    for letter in mandoc(&["-T", "ascii", "-O", "width=200"]).success().chars() {
        match letter {
            '\u{8}' => _ = text.pop(),
            _ => text.push(letter),
        }
    }
    let has = |start: &str, name: &str| {
        let mut lines = text.lines().map(str::trim);
        lines.any(|line| line.starts_with(start) && line.split(' ').any(|word| word == name))
    };
    for command in commands(&[]) {
        assert!(has("stillwell ", &command), "{command} is not in\n{text}");
        for inner in commands(&[&command]) {
            assert!(has(&format!("stillwell {command} "), &inner), "{inner} is not in\n{text}");
        }
    }
    assert!(text.contains("--pool-size N") && text.contains("The default is 20."), "{text}");
}

#[test]
fn a_reproducible_build_dates_the_man_page() {
    let page = finish(stillwell().args(["generate", "man"]).env("SOURCE_DATE_EPOCH", "86400"));
    assert!(page.success().contains("1970-01-02"));
}

#[test]
fn bash_completes_commands_and_their_choices() {
    let script = r#"source <("$0" generate completions bash)
        COMP_WORDS=(stillwell "$@") COMP_CWORD=$#
        _stillwell stillwell "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
        echo "${COMPREPLY[@]}""#;
    let complete = |words: &[&str]| {
        let mut bash = program("bash", "bash");
        finish(bash.args(["-c", script]).arg(stillwell().get_program()).args(words)).success()
    };
    assert_eq!(complete(&["gen"]), "generate");
    assert_eq!(complete(&["postgres", "--pool-mode", "s"]), "session statement");
}

#[test]
fn other_shells_get_their_own_script_or_the_list_of_shells() {
    assert!(generate(&["completions", "zsh"]).starts_with("#compdef stillwell"));
    assert!(generate(&["completions", "fish"]).contains("complete -c stillwell"));
    let refusal = finish(stillwell().args(["generate", "completions", "csh"])).failure();
    assert!(refusal.contains("bash, zsh, fish"), "{refusal}");
}
