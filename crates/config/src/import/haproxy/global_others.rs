//! The directives of `global` that are not needed, or not supported.

use super::global::Handler;
use crate::import::directive::{Directive, not_needed, unsupported};

pub(super) const DIRECTIVES: &[Directive<Handler>] = &[
    not_needed(
        &["chroot"],
        "a reload reads its files in the running process, so confine that by `user` and systemd's `ProtectSystem`",
    ),
    not_needed(
        &[
            "tune.*",
            "maxpipes",
            "maxzlibmem",
            "maxcomprate",
            "maxcompcpuusage",
            "no-memory-trimming",
            "ssl-mode-async",
            "ssl-engine",
        ],
        "buffers, pools and polling tune themselves",
    ),
    not_needed(
        &["master-worker", "mworker-max-reloads", "close-spread-time"],
        "one process reloads in place, and keeps its connections",
    ),
    not_needed(
        &[
            "server-state-file",
            "server-state-base",
            "stats-file",
            "shm-stats-file",
            "shm-stats-file-max-objects",
        ],
        "reloads and upgrades keep the servers' states",
    ),
    not_needed(
        &["ulimit-n", "fd-hard-limit", "strict-limits"],
        "the limit on descriptors is raised to the hard limit",
    ),
    not_needed(
        &[
            "cpu-map",
            "cpu-policy",
            "cpu-set",
            "cpu-affinity",
            "numa-cpu-mapping",
            "thread-group",
            "thread-groups",
            "thread-hard-limit",
            "max-threads-per-group",
        ],
        "the kernel places the workers",
    ),
    not_needed(
        &[
            "noepoll",
            "nopoll",
            "nokqueue",
            "noevports",
            "nosplice",
            "nogetaddrinfo",
            "noktls",
            "busy-polling",
            "no-quic",
            "limited-quic",
        ],
        "there is one way to do each of these things",
    ),
    not_needed(
        &["noreuseport"],
        "an address is shared only under the name `haproxy`, where `-dR` turns that off",
    ),
    not_needed(&["spread-checks", "max-spread-checks"], "checks are always spread out in time"),
    not_needed(&["ssl-dh-param-file"], "keys are exchanged on elliptic curves only"),
    not_needed(
        &["ssl-load-extra-files", "ssl-load-extra-del-ext", "ssl-skip-self-issued-ca"],
        "a chain is sent as it is, and its key is found beside it",
    ),
    not_needed(&["h1-case-adjust", "h1-case-adjust-file"], "the names of headers keep their case"),
    not_needed(
        &[
            "h2-workaround-bogus-websocket-clients",
            "h1-accept-payload-with-any-method",
            "h1-do-not-close-on-insecure-transfer-encoding",
        ],
        "the case that it is for does not arise",
    ),
    not_needed(
        &[
            "debug",
            "quiet",
            "zero-warning",
            "set-dumpable",
            "profiling.*",
            "anonkey",
            "warn-blocked-traffic-after",
            "force-cfg-parser-pause",
            "stress-level",
        ],
        "it is for debugging HAProxy itself",
    ),
    not_needed(
        &[
            "expose-experimental-directives",
            "expose-deprecated-directives",
            "insecure-fork-wanted",
            "insecure-setuid-wanted",
            "external-check",
            "cluster-secret",
            "lua-prepend-path",
            "httpclient.*",
            "harden.*",
            "setcap",
            "localpeer",
            "dns-accept-family",
        ],
        "it only prepares for features that have their own lines",
    ),
    unsupported(
        &["lua-load", "lua-load-per-thread"],
        "move the script's work into rules, or into the application",
    ),
    unsupported(&["set-var", "set-var-fmt"], "write the value where it is used"),
    unsupported(
        &["issuers-chain-path", "key-base"],
        "put each certificate's chain and key in its own file",
    ),
    unsupported(
        &[
            "ssl-provider",
            "ssl-provider-path",
            "ssl-propquery",
            "ssl-security-level",
            "ssl-passphrase-cmd",
            "ssl-default-bind-sigalgs",
            "ssl-default-bind-client-sigalgs",
            "ssl-default-server-sigalgs",
            "ssl-default-server-client-sigalgs",
        ],
        "remove it: TLS does not use OpenSSL, and has only modern algorithms",
    ),
    unsupported(
        &["ocsp-update.*", "acme.*"],
        "renew certificates with a tool such as certbot, and reload",
    ),
    unsupported(
        &["pp2-never-send-local"],
        "remove it, or use `send-proxy`, whose checks name their own addresses",
    ),
    unsupported(&["http-err-codes", "http-fail-codes"], "remove it, and the usual statuses count"),
    unsupported(&["51degrees-*", "deviceatlas-*", "wurfl-*"], "detect devices in the application"),
];
