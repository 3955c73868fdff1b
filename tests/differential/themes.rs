//! The SQL that scripts are made of.
//!
//! In a template, `{a|b}` stands for one of its choices, and the values of parameters follow `<-`.

use crate::script::Startup;

/// A script keeps to a few themes, so that its steps bear on each other.
pub(crate) struct Theme {
    /// Sent in any way, and also prepared for later.
    pub(crate) statements: &'static [&'static str],
    /// Only sent as a query of their own, after a Sync.
    pub(crate) queries: &'static [&'static str],
    /// Shows the state that the rest may leave.
    pub(crate) inspection: &'static str,
}

pub(crate) const STARTUPS: [Startup; 6] = [
    &[],
    &[("application_name", "first"), ("TimeZone", "Asia/Tokyo")],
    &[("options", "-c work_mem=5MB -c app.tenant=a --search_path=red,public")],
    &[("client_encoding", "LATIN1"), ("datestyle", "German"), ("app.user", "start")],
    &[("application_name", "second"), ("options", "-c role=bob")],
    &[],
];

pub(crate) const TRANSACTIONS: &[&str] = &[
    "{begin|begin|start transaction isolation level repeatable read|begin read only}",
    "{commit|commit|rollback|end}",
    "{commit|rollback|commit and chain|rollback and chain}",
    "{savepoint s|savepoint s|rollback to s|release s}",
];

pub(crate) const MISTAKES: &[&str] =
    &["select 1 / (x - 2) from generate_series(1, 3) x", "selec", "select missing", "select 1 / 0"];

pub(crate) const THEMES: [&Theme; 14] = [
    &PLAIN, &PREPARED, &PREPARED, &SETTINGS, &SETTINGS, &CODE, &PATHS, &ROLES, &TEMPORARY,
    &CURSORS, &LOCKS, &SEQUENCES, &LISTENING, &SCHEMA,
];

pub(crate) const PLAIN: Theme = Theme {
    statements: &[
        "select {1|2|'three'}",
        "select generate_series(1, 4)",
        "select $1 <- {1|2}",
        "select $1::int + $2 <- {1|x}, 2",
        "insert into public.notes values ({1|2}){| returning x}",
        "copy (select x from public.notes order by x) to stdout",
        "{|;|-- set work_mem = 1}",
        "select 'set role alice; listen one' /* /* discard all; */ */, $q$ reset all $q$",
    ],
    queries: &[],
    inspection: "select count(*), sum(x) from public.notes",
};

/// Mostly what a standby can run, with the writes that it must then see.
pub(crate) const READING: Theme = Theme {
    statements: &[
        "select x from public.notes order by x",
        "select count(*) from public.notes where x >= $1 <- {1|2}",
        "select generate_series(1, 4)",
        "{table public.place|values (1), (2)|show work_mem}",
        "insert into public.notes values ({1|2})",
        "{begin|start transaction|begin isolation level repeatable read,} read only",
        "{set transaction read only|set local work_mem = '6MB'|commit|rollback}",
        "{declare r cursor for select x from public.notes order by x|fetch r}",
    ],
    queries: &[
        "{begin|start transaction|begin isolation level repeatable read,} read only",
        "begin; set transaction read only{|; select count(*) from public.notes}{|; commit}",
        "{commit|rollback}",
    ],
    inspection: PLAIN.inspection,
};

const PREPARED: Theme = Theme {
    statements: &[
        "prepare {a|b|A|\"A\"} as select {1|2|'three'}",
        "prepare {a|b} (int) as select $1 + {10|20}",
        "prepare {a|b} as select set_config('app.tenant', '{a|b}', false)",
        "execute {a|b|\"A\"}",
        "execute {a|b}{|(5)}",
        "explain (costs off) execute {a|b}",
        "deallocate {a|b|prepare a|\"A\"|all}",
        "select {1|2}",
    ],
    queries: &["discard {all|plans}"],
    inspection: "select public.custom('app.tenant')",
};

const SETTINGS: Theme = Theme {
    statements: &[
        "set {|session |local }work_mem {=|to} {'6MB'|7000|default|'bad'}",
        "{SET|/* c */ set|set local} {\"TimeZone\" to|time zone} {'Europe/Paris'|'UTC'|default}",
        "set time zone {local|-3|interval '2' hour}",
        "set {|local }{app.tenant|App.\"user\"} = {a|'b'|'it''s'|''|default}",
        "set application_name = {one|'two words'|default}",
        "set {names 'LATIN1'|names 'UTF8'|client_encoding to default}",
        "set datestyle = {iso|'sql, dmy'|ymd}",
        "set session characteristics as transaction {read only|read write}",
        "set standard_conforming_strings = {on|off}",
        "reset {all|all|work_mem|time zone|app.tenant|app.user|application_name|datestyle}",
        "select set_config('app.{tenant|user}', {'a'|chr(233)}, {false|false|true})",
        // A startup value comes back only after the statement that resets it: a known difference.
        "select set_config('app.{tenant|user}', null, {false|true}) is null",
        "select set_config($1, $2, {false|true}) <- {app.tenant|app.user|application_name}, {a|b}",
        "select pg_catalog.set_config('work_mem', $1, $2) <- {6MB|8MB}, {true|false}",
        "update pg_settings set setting = '9000' where name = 'work_mem'",
        "show {work_mem|timezone|application_name}",
    ],
    queries: &["discard all"],
    inspection: SETTINGS_INSPECTION,
};

const SETTINGS_INSPECTION: &str = "select current_setting('work_mem') a, \
    timestamptz 'epoch' b, current_setting('application_name') c, \
    current_setting('default_transaction_read_only') d, public.custom('app.tenant') e, \
    public.custom('app.user') f, current_setting('log_temp_files') g";

const CODE: Theme = Theme {
    statements: &[
        "do $$ begin {set work_mem = '6MB'|set app.user = 'do'|reset all|reset timezone}; end $$",
        "do $$ begin perform set_config('app.tenant', '{a|b}', {false|true}); end $$",
        "do $$ begin set timezone = 'Europe/Oslo'; {commit|rollback|null}; perform 1 / {0|1}; end $$",
        "do $$ begin set work_mem = '7MB'; raise 'no'; exception when others then null; end $$",
        "select public.{enter|enter_indirectly}('{a|b}')",
        "select public.enter($1) <- {a|b}",
        "select * from public.entrance",
        "select public.assign({'work_mem', '8MB'|'app.user', 'assigned'})",
        "select public.{scoped|scoped|privileged}()",
        "call public.travel('{Asia/Seoul|UTC}')",
        "reset {all|work_mem|app.tenant}",
    ],
    queries: &["discard all"],
    inspection: SETTINGS_INSPECTION,
};

const PATHS: Theme = Theme {
    statements: &[
        "set {|local }search_path = {red|blue|public|blue, red|default}",
        "set schema '{red|blue}'",
        "select set_config('search_path', $1, {false|true}) <- {red|blue}",
        "select name from place",
        "select * from place",
        "reset search_path",
    ],
    queries: &[],
    inspection: "select name, current_setting('search_path') from place",
};

const ROLES: Theme = Theme {
    statements: &[
        "set {|local |session }role {alice|bob|none|'alice'}",
        "set {|local }session authorization {alice|member|default}",
        "reset {role|session authorization|all}",
        "select set_config('role', $1, {false|true}) <- {alice|bob|none}",
        "set {|local }app.tenant = {a|b}",
        "select secret from public.secrets order by 1",
    ],
    queries: &["discard all"],
    inspection: "select current_user, session_user, (select sum(secret) from public.secrets)",
};

const TEMPORARY: Theme = Theme {
    statements: &[
        "create temp table scratch {(x int)|as select 1 as x|(x int) on commit drop}",
        "{create table pg_temp.scratch (x int)|select 2 as x into temp scratch}",
        "select public.make_temp()",
        "insert into scratch values (3)",
        "drop table {|if exists }scratch",
        "discard temp",
    ],
    queries: &["discard all"],
    inspection: "select x from scratch order by x",
};

const CURSORS: Theme = Theme {
    statements: &[
        "declare {c|d} cursor {with hold|with hold|} for select generate_series(1, 9)",
        "{fetch 2 from|fetch|move} {c|d}",
        "close {c|d|all}",
    ],
    queries: &["discard all", "fetch p"],
    inspection: "select name from pg_cursors where is_holdable order by name",
};

const LOCKS: Theme = Theme {
    statements: &[
        "select pg_try_advisory_lock{|_shared}({1|2})",
        "select pg_try_advisory_lock($1::bigint) <- {1|2}",
        "select pg_advisory_{|xact_}lock_shared(3)",
        "select public.take_lock()",
        "select pg_advisory_unlock{(1)|(2)|_shared(1)|_shared(3)|_all()}",
    ],
    queries: &["discard all"],
    inspection: "select objid, mode from pg_locks \
        where locktype = 'advisory' and pid = pg_backend_pid() order by 1, 2",
};

const SEQUENCES: Theme = Theme {
    statements: &[
        "select nextval('public.counter')",
        "select nextval('public.counter'), currval('public.counter'), lastval()",
        "insert into public.notes values (nextval('public.counter'))",
    ],
    queries: &[
        "select {currval('public.counter')|lastval()}",
        "select {currval('public.counter')|lastval()}",
        "select nextval('public.counter'); select lastval()",
        "discard {sequences|all}",
    ],
    inspection: "select last_value from public.counter",
};

const LISTENING: Theme = Theme {
    statements: &[
        "listen {one|ONE|\"Two\"}",
        "listen one",
        "unlisten {one|\"Two\"|*}",
        "notify {one|one|\"Two\"}{|, 'a'|, 'b'}",
        "select pg_notify($1, $2) <- {one|Two}, {c|d}",
        "select public.announce('{e|f}')",
    ],
    queries: &["discard all"],
    inspection: "select 'heard'",
};

const SCHEMA: Theme = Theme {
    statements: &["select * from public.shape", "select a from public.shape"],
    queries: &[
        "alter table public.shape {add b int default 2|drop b}",
        "alter table public.shape alter a type {bigint|int}",
    ],
    inspection: "select * from public.shape",
};
