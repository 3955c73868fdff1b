//! Reading what the load generators print.

use anyhow::{Context, Result, ensure};

#[derive(Debug, PartialEq)]
pub(crate) struct Report {
    pub(crate) requests: u64,
    pub(crate) errors: u64,
}

pub(crate) fn wrk(text: &str) -> Result<Report> {
    let total = text.lines().find(|line| line.contains(" requests in "));
    let requests = total.and_then(|line| numbers(line).next()).context("wrk gave no total")?;
    let lines = ["Socket errors:", "Non-2xx or 3xx responses:"].map(|label| after(text, label));
    Ok(Report { requests, errors: lines.into_iter().flatten().flat_map(numbers).sum() })
}

pub(crate) fn http2(text: &str) -> Result<Report> {
    ensure!(after(text, "Application protocol:") == Some("h2"), "h2load did not speak HTTP/2");
    h2load(text)
}

pub(crate) fn h2load(text: &str) -> Result<Report> {
    let counts = |label| after(text, label).into_iter().flat_map(numbers).collect::<Vec<_>>();
    match (&counts("requests:")[..], &counts("status codes:")[..]) {
        // Those that errored or timed out are among the failed, as are those with a 4xx or a 5xx.
        (&[_, _, _, requests, failed, _, _], &[_, redirected, _, _]) => {
            Ok(Report { requests, errors: failed + redirected })
        }
        _ => anyhow::bail!("h2load gave no totals"),
    }
}

pub(crate) fn pgbench(text: &str) -> Result<Report> {
    let count = |label| after(text, label).and_then(|rest| numbers(rest).next());
    let requests = count("number of transactions actually processed:");
    let aborted = text.lines().filter(|line| line.starts_with("pgbench: error:")).count();
    let errors = count("number of failed transactions:").unwrap_or(0) + aborted as u64;
    Ok(Report { requests: requests.context("pgbench gave no total")?, errors })
}

/// The rest of the line that begins with `label`.
fn after<'a>(text: &'a str, label: &str) -> Option<&'a str> {
    text.lines().find_map(|line| line.trim().strip_prefix(label)).map(str::trim)
}

/// The words that are whole numbers.
fn numbers(line: &str) -> impl Iterator<Item = u64> {
    line.split([' ', ',', '/']).filter_map(|word| word.parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wrk_has_two_kinds_of_error() {
        let clean = "  1 threads and 64 connections\n  51234 requests in 4.00s, 8.1MB read\n";
        assert_eq!(wrk(clean).unwrap(), Report { requests: 51234, errors: 0 });
        let errors = "  Socket errors: connect 1, read 20, write 0, timeout 300\n  \
                      Non-2xx or 3xx responses: 4000\nRequests/sec:  12808.50\n";
        assert_eq!(wrk(&format!("{clean}{errors}")).unwrap().errors, 4321);
        assert!(wrk("unable to connect to 127.0.0.1:80 Connection refused").is_err());
    }

    #[test]
    fn h2load_must_have_spoken_http2() {
        let text = "Application protocol: h2\n\
            requests: 907 total, 950 started, 907 done, 900 succeeded, 7 failed, 2 errored, 0 timeout\n\
            status codes: 900 2xx, 0 3xx, 0 4xx, 5 5xx\n";
        assert_eq!(http2(text).unwrap(), Report { requests: 900, errors: 7 });
        assert!(http2(&text.replace(": h2", ": http/1.1")).is_err());
        assert!(http2("Application protocol: h2\n").is_err());
    }

    #[test]
    fn pgbench_counts_aborted_clients_as_errors() {
        let clean = "number of transactions actually processed: 98/100\n\
                     number of failed transactions: 0 (0.000%)\n";
        assert_eq!(pgbench(clean).unwrap(), Report { requests: 98, errors: 0 });
        assert_eq!(pgbench(&clean.replace(": 0 (0.", ": 2 (2.")).unwrap().errors, 2);
        let aborted = format!("pgbench: error: client 3 aborted in command 1 (SQL)\n{clean}");
        assert_eq!(pgbench(&aborted).unwrap().errors, 1);
        assert!(pgbench("pgbench: error: connection to server failed").is_err());
    }
}
