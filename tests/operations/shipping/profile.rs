use std::fs;
use std::process::Command;

use super::in_repository;
use crate::support::{Directory, finish};

const OLDEST_COMPILER: &str = env!("CARGO_PKG_RUST_VERSION");

fn wrapper(compiler: &str, level: u8, metadata: &str) -> Command {
    let mut command = Command::new(in_repository(".cargo/profiled"));
    command.arg(compiler).args(format!("-C opt-level={level} -C metadata={metadata}").split(' '));
    command
}

/// LLVM's text for a small library.
fn compile(level: u8, metadata: &str) -> String {
    let directory = Directory::new().unwrap();
    fs::write(directory.path().join("small.rs"), "#[inline(never)] pub fn small() {}").unwrap();
    let mut command = wrapper("rustc", level, metadata);
    command.args(["--crate-type=lib", "--emit=llvm-ir=-", "small.rs"]);
    let finished = finish(command.current_dir(directory.path()));
    assert_eq!(finished.stderr, "");
    finished.success()
}

fn has_profile(release: &str) -> bool {
    in_repository(&format!(".cargo/rustc-{release}.profdata")).is_file()
}

#[test]
fn the_compiler_that_the_manual_names_has_a_profile() {
    assert!(has_profile(&format!("{OLDEST_COMPILER}.0")), "run `cargo xtask profile`");
}

#[test]
fn only_optimised_builds_are_guided_and_their_symbols_ignore_cargos_hash() {
    let version = finish(Command::new("rustc").arg("--version")).success();
    let is_guided = has_profile(version.split(' ').nth(1).unwrap());
    let optimised = compile(3, "one");
    assert_eq!(optimised.contains("ProfileSummary"), is_guided);
    assert_eq!(optimised == compile(3, "another"), is_guided);
    assert!(!compile(0, "one").contains("ProfileSummary"));
}

#[test]
fn symbols_differ_only_between_versions_that_cargo_may_link_together() {
    let directory = Directory::new().unwrap();
    let metadata = |name: &str, version: &str| {
        let parts: Vec<_> = version.split('.').collect();
        let mut command = wrapper("echo", 3, "hash");
        command.env("STILLWELL_COUNT_INTO", directory.path()).env("CARGO_PKG_NAME", name);
        command.env("CARGO_PKG_VERSION", version).env("CARGO_PKG_VERSION_MAJOR", parts[0]);
        let printed = finish(command.env("CARGO_PKG_VERSION_MINOR", parts[1])).success();
        printed.split(' ').find_map(|word| word.strip_prefix("metadata=")).unwrap().to_owned()
    };
    assert_eq!(metadata("mio", "1.2.3"), "mio-1");
    assert_eq!(metadata("ring", "0.17.8"), "ring-0.17");
    assert_eq!(metadata("young", "0.0.4"), "young-0.0.4");
    assert_eq!(metadata("stillwell-pool", "0.1.0"), metadata("stillwell-pool", "1.0.0"));
}

#[test]
fn a_compiler_without_a_profile_gets_its_arguments_as_they_are() {
    assert_eq!(finish(&mut wrapper("echo", 3, "one")).success(), "-C opt-level=3 -C metadata=one");
}
