//! What the figures were taken on, and with.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result};

use crate::rig::{Rig, program};

/// Each with its name in the text, and the flag that has it print its version.
const PROGRAMS: [(&str, &str, &str); 8] = [
    ("HAProxy", "haproxy", "-v"),
    ("nginx", "nginx", "-v"),
    ("PgBouncer", "pgbouncer", "-V"),
    ("pgpool-II", "pgpool", "-v"),
    ("PostgreSQL and pgbench", "pgbench", "-V"),
    ("OpenSSL", "openssl", "version"),
    ("wrk", "wrk", "-v"),
    ("h2load", "h2load", "--version"),
];

pub(crate) fn machine(rig: &Rig) -> Result<String> {
    let ours = version(Command::new(&rig.options.binary).arg("--version"))?;
    let mut versions = vec![format!("Stillwell {ours}")];
    for (name, file, flag) in PROGRAMS {
        versions.push(format!("{name} {}", version(program(file)?.arg(flag))?));
    }
    let processor = field("/proc/cpuinfo", "model name");
    let is_virtual = field("/proc/cpuinfo", "flags").contains(" hypervisor");
    let cores = format!("{} {}cores", rig.core_count(), if is_virtual { "virtual " } else { "" });
    let system = field("/etc/os-release", "PRETTY_NAME");
    let kernel = rustix::system::uname().release().to_string_lossy().into_owned();
    Ok(format!(
        "- Processor: {processor}, {cores}.\n- System: {system}, Linux {kernel}.\n\
         - Programs: {}.\n- Command: `cargo xtask bench --seconds {} --runs {}`.",
        versions.join(", "),
        rig.options.seconds,
        rig.options.runs
    ))
}

/// Some print it as an error, or fail after printing it.
fn version(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    Ok(find_version(&text).with_context(|| format!("{command:?} gave no version"))?.into())
}

fn find_version(text: &str) -> Option<&str> {
    let mut words = text.split(|letter: char| !letter.is_ascii_digit() && letter != '.');
    words.find(|word| word.trim_matches('.').contains('.'))
}

fn field(file: &str, name: &str) -> String {
    let text = fs::read_to_string(file).unwrap_or_default();
    let value = text.lines().find_map(|line| line.strip_prefix(name)).unwrap_or("unknown");
    value.trim_matches([' ', '\t', ':', '=', '"']).into()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_version_is_the_first_number_with_a_point() {
        for (text, version) in [
            ("HAProxy version 2.6.12-1+deb12u4 2026/10/17", "2.6.12"),
            ("h2load nghttp2/1.52.0", "1.52.0"),
            ("wrk debian/4.1.0-3+b2 [epoll]", "4.1.0"),
            ("pgbench (PostgreSQL) 15.18 (Debian 15.18-0+deb12u1)", "15.18"),
        ] {
            assert_eq!(super::find_version(text), Some(version));
        }
    }
}
