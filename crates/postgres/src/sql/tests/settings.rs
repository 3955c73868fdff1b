use super::*;

#[test]
fn what_ends_with_its_transaction_stays_on_the_fast_path() {
    for sql in [
        "SET LOCAL app.tenant = '7'",
        "set local role admin",
        "set local session authorization admin",
        "set local time zone 'UTC'",
        "set local search_path = tenant, pg_temp",
        "set transaction isolation level serializable",
        "set session transaction read only",
        "set transaction_read_only = on",
        "reset transaction isolation level",
        "set constraints all deferred",
        "select set_config('app.tenant', $1, true), set_config($2, $3::text, TRUE)",
        "select pg_catalog.set_config('a.b', f(x, array[1, 2]), 't'::boolean)",
        "select * from pg_settings for update",
        "declare c cursor without hold for select 1",
        "savepoint s; show work_mem",
    ] {
        assert_eq!((flags(sql), effects(sql).details), (Flags::empty(), None), "{sql}");
    }
}

#[test]
fn every_spelling_of_set_gives_the_real_name() {
    for (sql, names) in [
        ("SET Work_Mem TO '1MB'", "work_mem"),
        ("set session sort_mem = 64", "work_mem"),
        ("set work_mem from current", "work_mem"),
        ("set time zone interval '1' hour", "timezone"),
        ("set session time zone 'UTC'", "timezone"),
        ("set schema 'a'", "search_path"),
        ("set names 'LATIN1'", "client_encoding"),
        ("set xml option document", "xmloption"),
        ("set role none", "role"),
        ("set session role to admin", "role"),
        ("set session authorization admin", "role session_authorization"),
        ("set session session authorization admin", "role session_authorization"),
        ("set session.id = 1", "session.id"),
        ("set local.id = 1", "local.id"),
        ("set transaction.id to 1", "transaction.id"),
        ("set role.a.b to 1", "role.a.b"),
        (
            "set session characteristics as transaction read only",
            "default_transaction_deferrable default_transaction_isolation default_transaction_read_only",
        ),
        ("select set_config('a.b'::text, $1, $2)", "a.b"),
        ("select set_config('a.b', $1, true and false)", "a.b"),
        ("select set_config('a.b', set_config('c.d', '', true), false)", "a.b"),
    ] {
        assert_eq!((flags(sql), &*settings(sql)), (Flags::SETS, names), "{sql}");
    }
}

#[test]
fn a_reset_names_its_statement_and_says_whether_it_is_certain() {
    let resets = |sql| {
        let effects = effects(sql);
        assert!(effects.flags.contains(Flags::RESETS), "{sql}");
        let describe = |Reset { statement, name, local, certain }: &Reset| {
            let name = name.as_deref().map_or("*".into(), String::from_utf8_lossy);
            let (local, doubt) =
                (if *local { "local " } else { "" }, if *certain { "" } else { "?" });
            format!("{statement} {local}{name}{doubt}")
        };
        effects.details().resets.iter().map(describe).collect::<Vec<_>>().join(", ")
    };
    assert_eq!(resets("reset all;; reset a.b; select 1; set c to default"), "0 *, 1 a.b, 3 c");
    assert_eq!(resets("set time zone local; set names"), "0 timezone, 1 client_encoding");
    assert_eq!(resets("set local a.b = default"), "0 local a.b");
    assert_eq!(resets("reset session authorization"), "0 session_authorization");
    assert_eq!(resets("discard all"), "0 *, 0 session_authorization");
    assert_eq!(resets("select set_config('a.b', null, false)"), "0 a.b?");
    assert_eq!(resets("select 1; do $$ begin null; reset role; end $$"), "1 role?");
    assert_eq!(resets("do $$ begin execute 'reset ' || x; end $$"), "0 *?");
    assert_eq!(effects(" ; reset a ;; select ';' ").details().ends, [11, 25]);
}

#[test]
fn settings_that_sway_the_parser_are_noted_even_if_local() {
    for sql in [
        "set local time zone 1",
        "set DateStyle = iso",
        "select set_config('array_nulls', $1, true)",
    ] {
        assert!(effects(sql).flags.contains(Flags::SWAYS_PARSER), "{sql}");
    }
    assert!(!effects("set timezone.x = 1").flags.contains(Flags::SWAYS_PARSER));
}

#[test]
fn a_name_counts_as_computed_only_if_it_is_not_written_out() {
    let block = |body| format!("do $$ begin {body}; end $$");
    for sql in [
        "select set_config($1, $2, false)".to_owned(),
        "select set_config('app.' || x, '', false)".to_owned(),
        block("execute format('SET %I = 1', x)"),
        block("execute 'SELECT SET_CONFIG(' || x"),
        block("execute 'set session app.' || x || ' = 1'"),
        block("execute format('select set_config(%L, %L, false)', x, y)"),
    ] {
        assert!(flags(&sql).contains(Flags::COMPUTES_NAME), "{sql}");
    }
    for body in [
        "execute 'set app.tenant = ' || x",
        "execute format('set role %I', x)",
        "execute format('set local %I = 1', x)",
        "execute 'update ' || t || ' set ' || c || ' = 1'",
        "raise notice 'set %', x",
        "execute concat('update t', ' set ', c, ' = 1')",
        "if x = 'set' then execute y; end if",
    ] {
        assert!(!flags(&block(body)).contains(Flags::COMPUTES_NAME), "{body}");
    }
}

#[test]
fn constants_are_searched_for_names_only_where_they_may_be_used_so() {
    let candidates = |sql: &str| joined(&effects(sql).details().candidates);
    assert_eq!(candidates("set a.b = 'c.d'"), "");
    assert_eq!(candidates("execute p('Work_Mem', 'z.z', '1.5', 'from s.t')"), "z.z s.t work_mem");
    assert_eq!(candidates(r#"call p('SET "App".x = 1')"#), "app.x");
    let many =
        |shape: &str| (0..65).map(|n| shape.replace('@', &n.to_string())).collect::<String>();
    let computed = format!("select set_config(x, '', false), p({})", many("'a.n@',"));
    assert!(flags(&computed).contains(Flags::JOINS_NAME));
    assert!(
        !flags(&format!("call p({})", many("'a.n@',")))
            .intersects(Flags::JOINS_NAME | Flags::HIDES)
    );
    assert!(
        looks_like_setting(b"a.b$1") && !looks_like_setting(b"a..b") && !looks_like_setting(b"a")
    );
}
