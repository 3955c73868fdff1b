//! Keys and certificates, made anew for each run of the tests.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use super::{Directory, finish, program};

static DIRECTORY: LazyLock<Directory> = LazyLock::new(|| Directory::new().unwrap());

pub static AUTHORITY: LazyLock<Identity> = LazyLock::new(|| Identity::self_signed("root"));
/// For `localhost` and 127.0.0.1, from [`AUTHORITY`].
pub static LOCALHOST: LazyLock<Identity> =
    LazyLock::new(|| AUTHORITY.issue("host", "subjectAltName=DNS:localhost,IP:127.0.0.1"));

const CURVE: [&str; 4] = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"];

/// The paths of a certificate and its key.
pub struct Identity {
    pub certificate: String,
    pub key: String,
}

pub fn openssl() -> Command {
    program("openssl", "openssl")
}

fn unique(stem: &str) -> String {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    format!("{stem}_{}", COUNT.fetch_add(1, Ordering::Relaxed))
}

impl Identity {
    pub fn self_signed(name: &str) -> Self {
        Self::make(name, &[&CURVE[..], &["-addext", "basicConstraints=critical,CA:true"]].concat())
    }

    /// `extension` is in OpenSSL's words.
    pub fn issue(&self, name: &str, extension: &str) -> Self {
        let own = ["-CA", &self.certificate, "-CAkey", &self.key, "-addext", extension];
        Self::make(name, &[&CURVE[..], &own].concat())
    }

    pub fn issue_with_rsa(&self, name: &str, extension: &str) -> Self {
        let own = ["-CA", &self.certificate, "-CAkey", &self.key, "-addext", extension];
        Self::make(name, &[&["-newkey", "rsa:2048"][..], &own].concat())
    }

    /// The path of a list by which this authority revokes `others`.
    pub fn revoke(&self, others: &[&Self]) -> String {
        self.revoke_until(others, ["-crldays", "1"])
    }

    /// The path of an empty list whose next update is long past.
    pub fn stale_list(&self) -> String {
        self.revoke_until(&[], ["-crl_nextupdate", "20210101000000Z"])
    }

    fn revoke_until(&self, others: &[&Self], [option, time]: [&str; 2]) -> String {
        let list = format!("{}.crl", unique(&self.certificate));
        let (database, settings) = (format!("{list}.index"), format!("{list}.conf"));
        fs::write(&database, "").unwrap();
        fs::write(&settings, format!("[ca]\ndefault_ca=own\n[own]\ndatabase={database}")).unwrap();
        let run = |arguments: &[&str]| {
            let mut command = openssl();
            command.args(["ca", "-md", "sha256", "-config", &settings]);
            finish(
                command.args(["-cert", &self.certificate, "-keyfile", &self.key]).args(arguments),
            )
            .success();
        };
        others.iter().for_each(|other| run(&["-revoke", &other.certificate]));
        run(&["-gencrl", option, time, "-out", &list]);
        list
    }

    /// The path of one file with the certificate, those of `authorities`, and the key.
    pub fn bundle(&self, authorities: &[&Self]) -> String {
        let above = authorities.iter().map(|authority| &authority.certificate);
        let parts = [&self.certificate].into_iter().chain(above).chain([&self.key]);
        let path = format!("{}.pem", unique(&self.certificate));
        fs::write(&path, parts.map(|part| fs::read_to_string(part).unwrap()).collect::<String>())
            .unwrap();
        path
    }

    pub fn issue_to_client(&self, name: &str) -> Self {
        self.issue(name, "extendedKeyUsage=clientAuth")
    }

    /// What old guides make: X.509 version 1 with an RSA key, self-signed unless there is an `issuer`.
    pub fn version_1(name: &str, issuer: Option<&Self>) -> Self {
        let mut arguments = vec!["-newkey", "rsa:2048"];
        // Before OpenSSL 3.2, that is what a certificate with no extensions is.
        if finish(openssl().args(["req", "-help"])).stderr.contains("-x509v1") {
            arguments.push("-x509v1");
        }
        if let Some(issuer) = issuer {
            arguments.extend(["-CA", &issuer.certificate, "-CAkey", &issuer.key]);
        }
        let made = Self::make(name, &arguments);
        let text = finish(openssl().args(["x509", "-text", "-in", &made.certificate])).success();
        assert!(text.contains("Version: 1 "), "{text}");
        made
    }

    /// The same again, but no longer valid.
    pub fn expired(self) -> Self {
        let certificate = format!("{}.expired", self.certificate);
        let (database, settings) = (format!("{certificate}.index"), format!("{certificate}.conf"));
        fs::write(&database, "").unwrap();
        let text = format!(
            "[ca]\ndefault_ca=own\n[own]\ndatabase={database}\nserial={database}.serial\n\
             policy=any\n[any]\ncommonName=supplied"
        );
        fs::write(&settings, text).unwrap();
        let mut sign = openssl();
        sign.args([
            "ca",
            "-batch",
            "-notext",
            "-create_serial",
            "-md",
            "sha256",
            "-config",
            &settings,
        ]);
        sign.args(["-startdate", "200101000000Z", "-enddate", "210101000000Z"]);
        sign.args([
            "-cert",
            &self.certificate,
            "-keyfile",
            &self.key,
            "-ss_cert",
            &self.certificate,
        ]);
        finish(sign.args(["-out", &certificate, "-outdir"]).arg(DIRECTORY.path())).success();
        Self { certificate, key: self.key }
    }

    fn make(name: &str, arguments: &[&str]) -> Self {
        let stem = DIRECTORY.path().join(unique("identity")).display().to_string();
        let made = Self { certificate: format!("{stem}.crt"), key: format!("{stem}.key") };
        let mut command = openssl();
        command.args([
            "req",
            "-x509",
            "-config",
            "/dev/null",
            "-nodes",
            "-subj",
            &format!("/CN={name}"),
        ]);
        finish(command.args(["-out", &made.certificate, "-keyout", &made.key]).args(arguments))
            .success();
        fs::set_permissions(&made.certificate, Permissions::from_mode(0o644)).unwrap();
        made
    }

    /// A copy of the key that a test's PostgreSQL will take: it must be that server's alone.
    pub fn key_for_postgres(&self) -> String {
        let copy = unique(&self.key);
        fs::copy(&self.key, &copy).unwrap();
        if rustix::process::geteuid().is_root() {
            finish(program("chown", "coreutils").args(["nobody", &copy])).success();
        }
        copy
    }

    /// The keys of a `tls` table that show it.
    pub fn keys(&self) -> String {
        format!("certificate_file = '{}'\nkey_file = '{}'\n", self.certificate, self.key)
    }

    /// The key of a `tls` table that trusts it.
    pub fn as_ca(&self) -> String {
        format!("ca_file = '{}'\n", self.certificate)
    }

    /// The parameters of a libpq connection that show it.
    pub fn parameters(&self) -> String {
        format!("sslcert={} sslkey={}", self.certificate, self.key)
    }
}
