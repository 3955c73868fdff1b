//! The checks that speak a little of some protocol.

use super::Method;
use crate::import::draft::Table;
use crate::import::haproxy::dispatch::Statement;
use crate::import::haproxy::values;
use crate::import::report::Fault;

pub(super) fn postgres(it: &Statement<'_>) -> Result<Method, Fault> {
    let ["user", user] = it.exactly("`user` and a name")? else {
        return Err(it.expects("`user` and a name"));
    };
    let rest = [b"\0\x03\0\0user\0", values::literal(user)?.as_bytes(), b"\0\0"].concat();
    let startup = [&(rest.len() as u32 + 4).to_be_bytes()[..], &rest].concat();
    let purpose = "Begins a PostgreSQL login, and expects to be let in or asked for a password.";
    Ok(Method::Fixed(purpose, vec![exchange(&startup, r"^R\x00\x00\x00")]))
}

pub(super) fn mysql(it: &Statement<'_>) -> Result<Method, Fault> {
    let greeting = Table::new().with("expect_regex", r"^...\x00[^\xff]");
    let words: Vec<_> = it.arguments.iter().map(String::as_str).collect();
    // Capabilities, the largest packet, and since 4.1 a character set and padding.
    let (start, user) = match words[..] {
        [] => return Ok(Method::Fixed("Expects MySQL's greeting.", vec![greeting])),
        ["user", user] | ["user", user, "post-41"] => {
            ([&b"\0\x82\0\0\0\x80\0\x01\x21"[..], &[0; 23]].concat(), user)
        }
        ["user", user, "pre-41"] => (b"\0\x80\0\0\x01".to_vec(), user),
        _ => return Err(it.expects("`user` and a name, or nothing")),
    };
    let login = [&start, values::literal(user)?.as_bytes(), b"\0\0"].concat();
    let header = (login.len() as u32 | 1 << 24).to_le_bytes();
    let quit = b"\x01\0\0\0\x01";
    let login = exchange(&[&header[..], &login, quit].concat(), r"[^\x00]\x00\x00\x02[^\xff]");
    Ok(Method::Fixed("Logs in to MySQL without a password, and quits.", vec![greeting, login]))
}

pub(super) fn redis() -> Method {
    let ping = Table::new().with("send", "*1\r\n$4\r\nPING\r\n").with("expect", "+PONG\r\n");
    Method::Fixed("Pings Redis.", vec![ping])
}

pub(super) fn smtp(it: &Statement<'_>) -> Method {
    let hello = match it.arguments {
        [command, domain, ..] => format!("{command} {domain}\r\n"),
        _ => "HELO localhost\r\n".to_owned(),
    };
    let success = || Table::new().with("expect_regex", r"(?m)^2\d\d[ \r]");
    let steps =
        vec![success(), success().with("send", hello), Table::new().with("send", "QUIT\r\n")];
    Method::Fixed("Greets a mail server.", steps)
}

pub(super) fn ldap() -> Method {
    let bind = b"\x30\x0c\x02\x01\x01\x60\x07\x02\x01\x03\x04\x00\x80\x00";
    let success = r"^\x30.{1,5}\x02\x01\x01\x61.{1,5}\x0a\x01\x00";
    Method::Fixed("Binds to LDAP anonymously.", vec![exchange(bind, success)])
}

pub(super) fn tls_hello() -> Method {
    // A record and its message, TLS 1.2, a random number, no session, two ciphers, no compression.
    let hello =
        [&b"\x16\x03\x01\0\x2f\x01\0\0\x2b\x03\x03"[..], &[1; 32], b"\0\0\x04\xc0\x2f\0\x2f\x01\0"];
    let purpose = "Sends a ClientHello, and expects a handshake or an alert.";
    Method::Fixed(purpose, vec![exchange(&hello.concat(), r"^[\x15\x16]")])
}

fn exchange(bytes: &[u8], pattern: &str) -> Table {
    let hex: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    Table::new().with("send_hex", hex).with("expect_regex", pattern)
}
