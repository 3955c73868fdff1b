use super::*;

/// Nine lines, the last a second rule's header: what a test appends is on line 10.
const RULE: &str = r#"[http.backend.app]
servers = ["127.0.0.1:8000"]
[http.listener.web]
address = "127.0.0.1:8080"
backend = "app"
[[http.listener.web.rule]]
when = { path = "/first" }
backend = "app"
[[http.listener.web.rule]]
"#;

#[test]
fn each_mistake_in_a_condition_is_named() {
    for (when, message) in [
        ("'always'", "must be a table in braces"),
        ("{ path_prefx = '/a' }", "did you mean `path_prefix`?"),
        ("{ path = 'a' }", "must begin with `/`"),
        ("{ path = '/a?b' }", "the query is no part of the path"),
        ("{ path_prefix = '/a//b' }", "cannot match"),
        ("{ path = [] }", "is an empty list"),
        ("{ path_regex = '(' }", "unclosed group"),
        ("{ host = 'a.example:80' }", "without a scheme, a port or a path"),
        ("{ method = 'get' }", "in capitals"),
        ("{ source = '10.0.0.0/33' }", "is not an IP address or a network"),
        ("{ header = { 'a b' = 'c' } }", "invalid name for a header"),
        ("{ any = { path = '/a' } }", "must be a list of tables"),
        ("{ any = [{ not = { tls = 3 } }] }", "must be `true` or `false`"),
        ("{ not = {} }", "is empty"),
        ("{ host = 'a', ignore_case = true }", "nothing to apply to"),
        ("{ status = 404 }", "can only change its headers"),
        ("{ status = '6xx' }", "is not a status"),
        (&format!("{}{{ tls = true }}{}", "{ not = ".repeat(16), " }".repeat(16)), "at most 16"),
    ] {
        expect_problem(parse(format!("{RULE}when = {when}\ndeny = true")), 10, message);
    }
}

#[test]
fn each_mistake_in_an_action_is_shown_in_its_own_rule() {
    for (keys, message) in [
        ("backend = 'ap'", "did you mean `app`?"),
        ("backend = 'app'\ndeny = true", "`deny` and `backend` cannot both be set"),
        ("deny = 200", "from 400 to 599"),
        ("deny = true\nset_path = '/a'", "sends to no server"),
        ("set_request_headers = { Content-Length = '0' }", "cannot be changed"),
        ("delete_response_headers = 'Transfer_Encoding'", "cannot be changed"),
        ("add_request_headers = { Host = 'a' }", "exactly one `Host`"),
        (r#"set_request_headers = { A = "a\r\nB: c" }"#, "cannot hold a line break"),
        ("set_request_headers = { A = '1', a = '2' }", "named twice"),
        ("set_request_headers = { A = '{sorce}' }", "did you mean `{source}`?"),
        ("set_path = '/{2}'\nwhen = { path_regex = '(a)' }", "has no group for `{2}`"),
        ("set_path = '/{1}'\nwhen = { path_regex = '(a)', host_regex = '(b)' }", "could come from"),
        ("set_path = '/a?b'", "`set_query`"),
        ("replace_path = { regex = 'a', with = '{1}' }", "has no group"),
        ("redirect = { status = 301 }", "needs a `location`"),
        ("redirect = { scheme = 'https', status = 200 }", "301, 302, 303, 307 or 308"),
        ("redirect = { location = '{header:To}' }", "at any site"),
        (
            "redirect = { location = 'https://a{1}' }\nwhen = { path_regex = '/(.*)' }",
            "at any site",
        ),
        ("respond = { status = 204, body = 'a' }", "cannot have a body"),
        ("respond = { body_file = 'missing' }", "cannot be read"),
        ("rate_limit = { per = '1s' }", "has no `requests`"),
        ("basic_auth = { realm = 'a' }", "needs `users` or a `users_file`"),
        ("basic_auth = { users = [{ name = 'a' }] }", "needs either a `password`"),
    ] {
        expect_problem(parse(format!("{RULE}{keys}")), 10, message);
    }
}

#[test]
fn a_rule_that_could_do_nothing_is_refused() {
    expect_problem(parse(format!("{RULE}when = {{ tls = true }}")), 9, "has no action");
    let late = format!("{RULE}allow = true\n[[http.listener.web.rule]]\n");
    expect_problem(parse(format!("{late}deny = true")), 11, "never reached");
    assert!(parse(format!("{late}delete_response_headers = 'Server'")).is_ok());

    let routing = format!("{RULE}allow = true\n[[http.backend.app.rule]]\nbackend = 'app'");
    expect_problem(parse(routing), 12, "only a listener's rules");
    let single = RULE.replacen("[[http.listener.web.rule]]", "[http.listener.web.rule]", 1);
    let single = single.trim_end_matches("[[http.listener.web.rule]]\n");
    expect_problem(parse(single), 6, "in double brackets");
}

#[test]
fn a_tcp_rule_cannot_ask_for_what_its_listener_does_not_see() {
    let tcp = RULE.replace("http.", "tcp.");
    expect_problem(parse(format!("{tcp}deny = true")), 7, "unknown key `path`");
    let passing = tcp.replace("path = \"/first\"", "client_name = 'ada'");
    expect_problem(parse(format!("{passing}deny = true")), 7, "ends TLS itself");
}

#[test]
fn no_password_or_hash_is_ever_shown() {
    let with_file = format!("{RULE}basic_auth = {{ users_file = 'beside' }}");
    for (line, message) in [
        ("ada:$apr1$hunter2$x", "MD5 hashes are not supported"),
        ("ada:{SHA}hunter2", "SHA-1 hashes are not supported"),
        ("ada:hunter2", "not a whole bcrypt or SHA-crypt hash"),
        ("hunter2", "`user:hash`"),
    ] {
        let outcome = parse_with(&with_file, format!("# users\n{line}"));
        assert!(!format!("{outcome:?}").contains("hunter2"));
        expect_problem(outcome, 2, message);
    }
    for user in ["password = 'hunter2'", "password_hash = 'hunter2'", "pasword = 'hunter2'"] {
        let outcome = parse(format!("{RULE}basic_auth = {{ users = [{{ name = 'a', {user} }}] }}"));
        let printed = outcome.as_ref().map(Config::to_toml);
        assert!(!format!("{outcome:?} {printed:?}").contains("hunter2"), "{user}");
    }
}

#[test]
fn every_example_in_the_manual_loads() {
    let manual = include_str!("../../../../docs/rules.md");
    let mut examples = manual.split("```toml").skip(1).map(|it| it.split("```").next().unwrap());
    let first = examples.next().unwrap();
    parse(first).unwrap();
    for example in examples {
        parse(format!("{first}{example}")).unwrap_or_else(|problems| panic!("{problems}"));
    }
}

#[test]
fn printed_rules_load_as_the_same_rules() {
    let config = parse(format!(
        r#"{RULE}
        when = {{ host = ["a", "*.b"], header_regex = {{ Z = '(\d)', "A.b" = ["x", "y"] }}, any = [{{ tls = false }}, {{ not = {{ source = ["::1", "10.0.0.0/8"] }} }}] }}
        rate_limit = {{ requests = 1, burst = 5 }}
        set_request_headers = {{ Z = "{{1}} $${{{{x}}", A = '{{"a":1}}' }}
        replace_response_headers = {{ B = {{ regex = "", with = "" }} }}
        set_query = ""
        allow = true
        [[http.listener.web.rule]]
        when = {{ status = [404, "5xx"] }}
        add_response_headers = {{ C = ["1", "2"] }}
        [[http.listener.web.rule]]
        respond = {{}}
        [[http.backend.app.rule]]
        redirect = {{ scheme = "https" }}
        [[http.backend.app.error_page]]
        status = 503
        body = "two\nlines"
        [tcp.backend.raw]
        servers = "127.0.0.1:1"
        [tcp.listener.raw]
        address = "127.0.0.1:2"
        rule = [{{ when = {{ sni_suffix = ".a" }}, rate_limit = {{ connections = 3 }}, backend = "raw" }}]"#
    ))
    .unwrap();
    assert_eq!(parse(config.to_toml()).as_ref(), Ok(&config), "{}", config.to_toml());
}

#[test]
fn what_a_rule_names_must_exist_and_fit() {
    for (keys, line, message) in [
        ("skip_to = 'end'", 10, "no rule below"),
        ("track = { hits = '{source}' }", 10, "no `[tally.hits]`"),
        ("mark = { hits = '{source}' }\n[tally.hits]", 10, "`of = \"marks\"`"),
        ("set_source = '{servers:none}'", 9, "no backend `none`"),
        ("set_source = '{source|lowre}'", 10, "a filter is"),
        ("set_source = '{source|nth(0)}'", 10, "other arguments"),
        ("server = 'a'", 10, "only a backend's rules"),
        ("delay = '1s'\nallow = true", 10, "`delay` needs"),
        ("respond = { response = 'hello' }", 10, "status line"),
        ("choose_backend = { name = '{host}', among = 'none' }", 10, "no `[http.backend.none]`"),
        (
            "when.compare = { value = '{time}', by = 'number', with = 'x' }\ndeny = true",
            10,
            "value 1",
        ),
        ("redirect = { location = '//{cookie:site}/' }", 10, "at any site"),
    ] {
        expect_problem(parse(format!("{RULE}{keys}")), line, message);
    }
}

#[test]
fn the_example_of_values_loads_and_prints_as_the_same() {
    let manual = include_str!("../../../../docs/values.md");
    let example = manual.split("```toml\n").nth(1).unwrap().split("```").next().unwrap();
    let config = parse(example).unwrap();
    assert_eq!(parse(config.to_toml()).unwrap(), config);
}
