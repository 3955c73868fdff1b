//! ACLs, and the order in which rules run.

use super::Twins;

#[test]
fn each_way_to_match_takes_the_same_requests() {
    let twins = Twins::with_rules(
        r#"
        acl chosen path_beg /api /v1/
        acl chosen path_end -i .PNG
        acl chosen path_reg ^/item/\d+$
        acl chosen path_dir deep
        acl chosen path //odd /a%20b
        acl chosen url_sub key=
        acl chosen hdr_dom(host) -i example.org
        acl chosen hdr(host) exact.example:81
        acl chosen hdr_beg(x-list) two
        acl chosen req.fhdr(x-line) "a, b"
        acl chosen req.hdr(x-last,-1) z
        acl chosen req.hdr_cnt(x-many) gt 2
        acl chosen hdr_val(x-number) 5:7 ge 100
        acl chosen req.hdr_ip(x-address) 10.0.0.0/255.0.0.0
        acl chosen cook(beta) -m found
        acl chosen urlp(lang) -m str -- -x de
        acl chosen req.hdr(x-site),lower,field(2,.) shop
        acl chosen hdr_len(x-short) le 2
        acl chosen base_beg whole.example/x
        use_backend b if chosen"#,
    );
    #[rustfmt::skip]
    twins.expect_fates(&[
        ("/apiary", "", "b"), ("/v1", "", "a"), ("//api", "", "a"), ("/%61pi", "", "a"), ("/x/../api", "", "a"),
        ("/x.png", "", "b"), ("/item/12", "", "b"), ("/item/12x", "", "a"), ("/a/deep/b", "", "b"), ("/deeper", "", "a"),
        ("//odd", "", "b"), ("/a%20b", "", "b"), ("/a/..%2Fb", "", "a"), ("/?key=1", "", "b"),
        ("/", "Host: WWW.example.org:80|", "b"), ("/", "Host: badexample.org|", "a"),
        ("/", "Host: exact.example:81|", "b"), ("/", "Host: exact.example|", "a"), ("/", "Host: EXACT.example:81|", "a"),
        ("/", "X-List: one, twofold|", "b"), ("/", "X-Line: a, b|", "b"), ("/", "X-Line: a|", "a"),
        ("/", "X-Last: z, y|", "a"), ("/", "X-Last: y|X-Last: z|", "b"),
        ("/", "X-Many: 1, 2|", "a"), ("/", "X-Many: 1, 2|X-Many: 3|", "b"),
        ("/", "X-Number: 6|", "b"), ("/", "X-Number: 8|", "a"), ("/", "X-Number: 100|", "b"),
        ("/", "X-Address: 10.9.8.7|", "b"), ("/", "X-Address: 11.0.0.1|", "a"),
        ("/", "Cookie: a=1; beta=|", "b"), ("/", "Cookie: xbeta=1|", "a"),
        ("/?a=1&lang=de", "", "b"), ("/?lang=-x", "", "b"), ("/?slang=de", "", "a"),
        ("/", "X-Site: www.SHOP.example|", "b"), ("/", "X-Short: ab|", "b"), ("/", "X-Short: abc|", "a"),
        ("/xy", "Host: whole.example|", "b"),
    ]);
}

#[test]
fn and_or_not_and_unless_bind_alike() {
    let twins = Twins::with_rules(
        "acl x hdr(x) -m found
         acl y hdr(y) -m found
         http-request deny deny_status 429 if x !y || ! x y { path /xor }
         http-request deny unless LOCALHOST METH_GET or { path -i /POST } !FALSE
         use_backend b if
         use_backend b if x y HTTP_1.1 !{ ssl_fc }
         acl y hdr(late) -m found",
    );
    #[rustfmt::skip]
    twins.expect_fates(&[
        ("/", "", "a"), ("/", "X: 1|", "429"), ("/", "Y: 1|", "a"), ("/xor", "Y: 1|", "429"),
        ("/", "X: 1|Y: 1|", "b"), ("/", "X: 1|Late: 1|", "b"),
    ]);
    let fates = ["PUT /", "PUT /post"].map(|start| twins.ask("127.0.0.1", start, "").fate());
    assert_eq!(fates, ["403", "a"]);
}

#[test]
fn routes_come_last_and_allow_skips_only_its_own_kind() {
    let twins = Twins::with_rules(
        "use_backend b if { path /new }
         redirect location /moved if { path /open/old }
         http-request set-path /new if { path /open/alias }
         http-request allow if { path_beg /open /new }
         http-request deny
         http-request set-header X-Never 1",
    );
    twins.expect_fates(&[
        ("/", "", "403"),
        ("/open", "", "a"),
        ("/open/alias", "", "b"),
        ("/open/old", "", "302"),
    ]);
}

#[test]
fn lists_and_maps_are_read_from_files() {
    let files = [
        ("banned", "# Networks\r\n127.0.0.4/31\r\n\r\n  127.0.0.9\r\n"),
        ("agents", "Bad Bot\n"),
        ("hosts", "shop.example\tb\nlost.example nowhere\n"),
        ("paths", "/ root\n/docs/ the manual\n"),
    ];
    let twins = Twins::with_files(
        "http-request deny if { src -f DIR/banned } || { hdr_sub(user-agent) -i -f DIR/agents }
         http-request set-header X-Part %[path,map_beg(DIR/paths)]
         use_backend %[req.hdr(host),lower,map(DIR/hosts,a)]",
        &files,
    );
    let fates = ["127.0.0.5", "127.0.0.6", "127.0.0.9"].map(|it| twins.ask(it, "GET /", "").fate());
    assert_eq!(fates, ["403", "a", "403"]);
    twins.expect_fates(&[
        ("/", "User-Agent: a bad bot 1.0|", "403"),
        ("/", "Host: Shop.example|", "b"),
        ("/", "Host: lost.example|", "a"),
    ]);
    assert_eq!(twins.get("/docs/x", "").sent("x-part"), ["the manual"]);
}

#[test]
fn a_listen_runs_its_rules_once_for_its_own_clients_and_for_others() {
    let other = crate::support::Directory::new().unwrap();
    let rules = "http-request add-header X-Seen 1\n http-response add-header X-Seen 1";
    let twins = Twins::of(
        &format!(
            "frontend web\n bind ADDRESS\n default_backend inner\n\
             listen inner\n bind {}/socket\n {rules}\n server a SERVER_A",
            other.path().display()
        ),
        &[],
    );
    let reply = twins.get("/", "");
    assert_eq!((reply.sent("x-seen"), reply.header("x-seen")), (vec!["1"], vec!["1"]));
    let twins = Twins::of(
        &format!(
            "listen inner\n bind ADDRESS\n {rules}\n server a SERVER_A\n\
             frontend web\n bind {}/second\n default_backend inner",
            other.path().display()
        ),
        &[],
    );
    let reply = twins.get("/", "");
    assert_eq!((reply.sent("x-seen"), reply.header("x-seen")), (vec!["1"], vec!["1"]));
}

#[test]
fn a_number_is_what_a_value_begins_with() {
    let twins = Twins::with_rules(
        "http-request deny if { urlp_val(size) gt 100 } || { hdr_val(level) lt 5 }",
    );
    twins.expect_fates(&[
        ("/?size=900x", "", "403"),
        ("/?size=90x", "", "a"),
        ("/", "Level: high|", "403"),
        ("/", "Level: 7|", "a"),
    ]);
}

#[test]
fn a_regular_expression_means_what_it_does_to_pcre() {
    let twins = Twins::with_rules(
        r"http-request deny if { hdr_reg(note) '^a\<b' '^{c}$' '^[[]d' '^[e&&f]$' '^\Qg.\E\h' }
          use_backend b if { path_reg ^/app/(?!api|v[0-9]).+ ^/other }",
    );
    for note in ["a<b", "{c}", "[d", "&", "g. h"] {
        twins.expect_fates(&[("/", &format!("Note: {note}|"), "403")]);
    }
    twins.expect_fates(&[
        ("/app/x", "Note: gx h|", "b"),
        ("/app/api", "", "a"),
        ("/app/v1", "", "a"),
        ("/app/", "", "a"),
        ("/other", "", "b"),
    ]);
}
