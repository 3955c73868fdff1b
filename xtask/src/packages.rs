//! The programs that the tests and the benchmark run, and getting them from Debian's packages.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use stillwell_scratch::{find_program, postgres_directory};

use crate::run;

/// What both need, each with its Debian package. PostgreSQL's server is looked for apart.
const SHARED: &[(&str, &str)] = &[
    ("psql", "postgresql"),
    ("pgbench", "postgresql"),
    ("pg_dump", "postgresql"),
    ("pg_restore", "postgresql"),
    ("openssl", "openssl"),
    ("curl", "curl"),
    ("wrk", "wrk"),
    ("nghttp", "nghttp2-client"),
    ("h2load", "nghttp2-client"),
    ("nginx", "nginx-light"),
    ("haproxy", "haproxy"),
    ("pgbouncer", "pgbouncer"),
    ("pgpool", "pgpool2"),
    ("strace", "strace"),
];

const FOR_TESTS: &[(&str, &str)] = &[
    // Its service starts only where there is a configuration for it, and the package brings none.
    ("patroni", "patroni"),
    ("promtool", "prometheus"),
    ("prometheus-pgbouncer-exporter", "prometheus-pgbouncer-exporter"),
    ("chromium", "chromium"),
    ("chromedriver", "chromium-driver"),
    ("mandoc", "mandoc"),
    ("systemd-analyze", "systemd"),
    ("systemd-socket-activate", "systemd"),
    ("unshare", "util-linux"),
    ("ip", "iproute2"),
    ("ss", "iproute2"),
    ("python3", "python3"),
    ("node", "nodejs"),
    ("npm", "npm"),
    ("javac", "default-jdk-headless"),
];

/// A file or directory of each library, with its Debian package.
const LIBRARIES: &[(&str, &str)] = &[
    ("/usr/lib/python3/dist-packages/jsonschema", "python3-jsonschema"),
    ("/usr/share/java/postgresql.jar", "libpostgresql-jdbc-java"),
    ("/usr/lib/python3/dist-packages/pysyncobj", "python3-pysyncobj"),
];

/// Where Debian's packaging of PostgreSQL decides whether to make and start a server of its own.
const CLUSTER_SETTINGS: &str = "/etc/postgresql-common/createcluster.d";

pub(crate) fn install_missing() -> Result<()> {
    provide(missing_for_tests)
}

pub(crate) fn install_for_bench() -> Result<()> {
    provide(|| missing_programs(&[]))
}

fn provide(missing: fn() -> Vec<&'static str>) -> Result<()> {
    let packages = missing();
    if packages.is_empty() {
        return Ok(());
    }
    let names = packages.join(" ");
    eprintln!("These packages are needed, and missing: {names}");
    eprintln!("Debian may start services for them. None is used here, so they can be disabled.");
    install(&packages).with_context(|| {
        format!("cannot install {names} (on Debian, as root: apt-get install {names})")
    })?;
    let left = missing();
    ensure!(left.is_empty(), "the files of {} are still not to be found", left.join(" and "));
    Ok(())
}

fn missing_programs(own: &[(&str, &'static str)]) -> Vec<&'static str> {
    let server = postgres_directory().is_none().then_some("postgresql");
    let others = SHARED.iter().chain(own).filter(|(program, _)| find_program(program).is_none());
    let mut packages: Vec<_> =
        server.into_iter().chain(others.map(|(_, package)| *package)).collect();
    packages.dedup();
    packages
}

fn missing_for_tests() -> Vec<&'static str> {
    let mut packages = missing_programs(FOR_TESTS);
    let libraries = LIBRARIES.iter().filter(|(path, _)| !Path::new(path).exists());
    packages.extend(libraries.map(|(_, package)| *package));
    // Debian's Python can't make a virtual environment without this.
    let pip = Command::new("python3").args(["-c", "import ensurepip"]).output();
    packages.extend((!pip.is_ok_and(|pip| pip.status.success())).then_some("python3-venv"));
    packages
}

fn install(packages: &[&str]) -> Result<()> {
    ensure!(find_program("apt-get").is_some(), "this system has no apt-get");
    let mut update = as_root("apt-get")?;
    // One unreachable source fails the update, though the others may have all that is needed.
    if let Err(error) = run(update.args(["update", "--quiet"])) {
        eprintln!("warning: {error}");
    }
    if !packages.contains(&"postgresql") {
        return apt_install(packages);
    }

    // The tests start their own servers, so the package is kept from adding a system service. The
    // setting lasts only as long as the installation.
    apt_install(&["postgresql-common"])?;
    let setting = Path::new(CLUSTER_SETTINGS).join("stillwell-tests.conf");
    let write = r#"mkdir -p "$0" && echo 'create_main_cluster = false' > "$1""#;
    run(as_root("sh")?.args(["-c", write, CLUSTER_SETTINGS]).arg(&setting))?;
    let outcome = apt_install(packages);
    run(as_root("rm")?.arg("-f").arg(&setting))?;
    outcome
}

fn apt_install(packages: &[&str]) -> Result<()> {
    let mut command = as_root("env")?;
    command.args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "install", "--yes", "--quiet"]);
    run(command.arg("--no-install-recommends").args(packages))
}

fn as_root(program: &str) -> Result<Command> {
    if rustix::process::geteuid().is_root() {
        return Ok(Command::new(program));
    }
    let Some(sudo) = find_program("sudo") else { bail!("this is not root, and there is no sudo") };
    let mut command = Command::new(sudo);
    command.arg(program);
    Ok(command)
}
