use std::fs;
use std::path::Path;

use proptest::proptest;

use super::*;
use crate::Diagnostics;
use crate::text::Text;

fn parse_at(path: &Path, content: &str) -> Result<HbaFile, Diagnostics> {
    HbaFile::parse(path, &Text::decode(content.as_bytes()).unwrap())
}

fn parse(content: &str) -> Result<HbaFile, Diagnostics> {
    parse_at(Path::new("hba"), content)
}

/// `client` is `ADDRESS DATABASE USER`, where the address may be `local` or begin with `tls:`, and
/// the database may be `-`. Gives 0 if no line matches.
fn line_for(file: &HbaFile, client: &str) -> usize {
    let [address, database, user] = client.splitn(3, ' ').collect::<Vec<_>>()[..] else { panic!() };
    let own = Network { address: [10, 9, 9, 1].into(), mask: [255, 255, 255, 0].into() };
    let attempt = Attempt {
        address: address.trim_start_matches("tls:").parse().ok(),
        host_name: None,
        is_tls: address.starts_with("tls:"),
        database: (database != "-").then_some(database.as_bytes()),
        user: user.as_bytes(),
        interfaces: &|| Some(vec![own]),
    };
    file.rule_for(attempt).map_or(0, |rule| rule.line)
}

#[test]
fn the_first_line_that_matches_the_source_wins() {
    let file = parse(
        "local all all peer
         hostgssenc all all all trust
         hostssl all all 10.0.0.0/16 cert
         hostnossl all all 10.0.0.0 255.255.0.0 reject
         host all all fd00::/8 md5
         host all all samehost trust
         host all all samenet trust
         host all all 0.0.0.0/0 password",
    );
    let sources = ["local", "tls:10.0.3.4", "10.0.3.4", "fd12::1", "10.9.9.1", "10.9.9.2"];
    let sources = sources.iter().chain(&["tls:10.1.0.0", "::1"]);
    let lines = sources.map(|source| line_for(file.as_ref().unwrap(), &format!("{source} d u")));
    assert_eq!(lines.collect::<Vec<_>>(), [1, 3, 4, 5, 6, 7, 8, 0]);
}

#[test]
fn names_may_be_keywords_lists_expressions_or_quoted() {
    let file = parse(
        "\u{FEFF}local \"all\",\"replication\" \"a \"\"b\"\", #c\" trust # note\r\n\
         local sameuser all trust\r\n\
         local one, two \\\r\n  ann,bob trust\r\n\
         local \"/^t\\d{1,2}$\" /_ro$ trust\r\n\
         local all root trust\r\n\
         local replication all trust\r\n",
    )
    .unwrap();
    for (client, line) in [
        ("local all a \"b\", #c", 1),
        ("local other a \"b\", #c", 0),
        ("local ann ann", 2),
        ("local two bob", 3),
        ("local two Bob", 0),
        ("local t12 app_ro", 5),
        ("local t123 app_ro", 0),
        ("local - root", 7),
        ("local replication ann", 0),
    ] {
        assert_eq!(line_for(&file, client), line, "{client}");
    }
}

#[test]
fn names_may_come_from_files_that_name_files() {
    let directory = tempfile::tempdir().unwrap();
    let files = [("a", "ann, bob # x\n@b"), ("b", "cy"), ("none", ""), ("loop", "@loop")];
    for (name, content) in files {
        fs::write(directory.path().join(name), content).unwrap();
    }
    let path = directory.path().join("hba");
    let file = parse_at(&path, "local all @none reject\nlocal all @a trust").unwrap();
    let lines = ["bob", "cy", "x"].map(|user| line_for(&file, &format!("local d {user}")));
    assert_eq!(lines, [2, 2, 0]);
    let problems = parse_at(&path, "local all @loop trust").unwrap_err();
    assert!(problems.to_string().contains("nested more than 10 deep"));
}

#[test]
fn included_rules_stand_in_the_place_of_their_directive() {
    let directory = tempfile::tempdir().unwrap();
    let at = |name: &str| directory.path().join(name);
    fs::create_dir_all(at("d/folder.conf")).unwrap();
    for (name, content) in [
        ("d/b.conf", "local all all md5"),
        ("d/a.conf", "local all all reject\ninclude inner"),
        ("d/inner", "local all all ident"),
        ("d/.hidden.conf", "nonsense"),
        ("last", "local all all password"),
        ("loop", "\ninclude ./loop"),
    ] {
        fs::write(at(name), content).unwrap();
    }
    let content =
        "include_dir d\nlocal all all trust\ninclude_if_exists absent\ninclude_if_exists last";
    let rules = parse_at(&at("hba"), content).unwrap().rules;
    let methods: Vec<_> = rules.iter().map(|rule| rule.check.method.to_string()).collect();
    assert_eq!(methods, ["reject", "peer", "md5", "trust", "password"]);

    let problems = parse_at(&at("hba"), "include loop").unwrap_err();
    let [problem] = problems.as_slice() else { panic!("{problems}") };
    assert_eq!((&problem.file, problem.line), (&at("loop"), Some(2)));
    assert!(problem.message.contains("includes itself"), "{problems}");
}

#[test]
fn a_host_name_is_looked_up_only_when_a_line_that_has_one_is_reached() {
    let text =
        "host all all 10.0.0.1/32 md5\nhost all ann App.example md5\nhost all ann .example md5";
    let text = Text::decode(text.as_bytes()).unwrap();
    let file = HbaFile::parse_with_names(Path::new("hba"), &text).unwrap();
    let attempt = |last, user, host_name| Attempt {
        address: Some([10, 0, 0, last].into()),
        host_name,
        is_tls: false,
        database: Some(b"shop"),
        user,
        interfaces: &|| None,
    };
    let clients = [(1, b"ann"), (2, b"ann"), (2, b"bob")];
    let needs = clients.map(|(last, user)| file.needs_host_name(attempt(last, user, None)));
    assert_eq!(needs, [false, true, false]);
    let lines = ["app.EXAMPLE", "myapp.example", "example", "anexample"]
        .map(|name| file.rule_for(attempt(2, b"ann", Some(name))).map_or(0, |rule| rule.line));
    assert_eq!(lines, [2, 3, 0, 0]);
}

#[test]
fn what_cannot_be_honoured_is_an_error_on_its_line() {
    for (line, expected) in [
        ("local all +admins reject", "member of a role"),
        ("local samerole all trust", "member of a role"),
        ("host all all all ldap ldapbindpasswd=hunter2", "`ldap` is not supported"),
        ("host all all all md5 ldapbindpasswd=hunter2", "\"ldapbindpasswd\" is not supported"),
        ("host all all .example.com md5", "host names"),
        ("host all all 10.0.0.0/33 md5", "prefix length"),
        ("host all all 10.0.0.1 md5", "needs a /length"),
        ("host all all ::1 255.0.0.0 md5", "same family"),
        ("host all all all", "ends before the method"),
        ("host all all all md5,trust", "cannot be a list"),
        ("host all all all peer", "`local`"),
        ("host all all all cert", "`hostssl`"),
        ("hostssl all all all cert clientname=DN", "clientname=CN"),
        ("hostssl all all all md5 clientcert=1", "verify-ca"),
        ("local all all trust map=x", "`map` works only"),
        ("local all /( trust", "regular expression"),
        ("local all \"ann trust", "not closed"),
        ("local all @absent trust", "cannot read"),
        ("include absent.conf", "cannot read"),
        ("include_dir absent", "cannot read"),
        ("host all all all ident", "`ident` is not supported"),
        ("hots all all all trust", "connection type"),
    ] {
        let problems = parse(&format!("# comment\nlocal all all trust\n{line}")).unwrap_err();
        let [problem] = problems.as_slice() else { panic!("{problems}") };
        assert!(problem.message.contains(expected), "{problems}");
        assert!(problem.line == Some(3) && !problem.message.contains("hunter2"), "{problems}");
    }
    assert!(parse("# nothing").unwrap_err().to_string().contains("no rules"));
}

#[test]
fn a_map_gives_an_identity_only_its_own_users() {
    let text = Text::decode(b"m root all\nm ann app\nm /^(.*)@corp$ \\1_ro\nother bob app");
    let file = IdentFile::parse(Path::new("ident"), &text.unwrap()).unwrap();
    for (identity, user, is_allowed) in [
        ("root", "anyone", true),
        ("ann", "app", true),
        ("ann", "ann", false),
        ("bob", "app", false),
        ("cy@corp", "cy_ro", true),
        ("cy@corp", "ann_ro", false),
    ] {
        assert_eq!(file.allows("m", identity, user.as_bytes()), is_allowed, "{identity} {user}");
    }
}

proptest! {
    #[test]
    fn a_user_in_quotes_matches_that_user_alone(name in r#"[a-z+@][a-z ,#"@é]{0,12}"#) {
        let file = parse(&format!("local all \"{}\" trust", name.replace('"', "\"\""))).unwrap();
        assert_eq!(file.rules[0].users, [Pattern::Exactly(name)]);
    }
}
