//! Filters and comparisons. The comparisons with HAProxy cover those of `verbatim` rules.

use crate::site::Site;

#[test]
fn a_filtered_value_stays_a_value_wherever_it_lands() {
    let site = Site::new(
        r#"[[rule]]
           set_request_headers = { X-Note = "{parameter:note|url_decode}" }
           set_path = "/{cookie:dir|default('none')}{path|lower}"
           set_query = "note={parameter:note|url_decode}""#,
    );
    let reply = site.get("/A/B?note=x%0D%0AY:%20%26z", "Cookie: dir=a?b|");
    assert_eq!(reply.sent_target(), "/a%3Fb/a/b?note=x%0D%0AY%3A%20%26z");
    assert_eq!(reply.sent("X-Note"), ["x%0D%0AY: &z"]);
    assert_eq!(site.get("/", "").sent_target(), "/none/?note=");
    assert_eq!(site.get("/", "Cookie: dir=..|").status, 400);
}

#[test]
fn a_comparison_of_the_path_sees_its_normal_form() {
    let site = Site::with_files(
        "[[rule]]\nwhen.compare = { value = '{path}', by = 'prefix', with_file = 'closed' }\ndeny = true",
        &[("closed", "/admin/\n")],
    );
    let statuses =
        ["//%61dmin/x", "/x/../admin/", "/adminer"].map(|path| site.get(path, "").status);
    assert_eq!(statuses, [403, 403, 200]);
}

#[test]
fn filters_cannot_blow_a_value_up() {
    let doubling = "|replace_all('.', '{header:Seed}')".repeat(4);
    let site = Site::new(&format!(
        "[[rule]]\nset_request_headers = {{ Out = \"{{header:Seed{doubling}}}\" }}"
    ));
    assert_eq!(site.get("/", &format!("Seed: {}|", "a".repeat(5000))).sent("Out"), [""]);
}

#[test]
fn a_connection_rule_refuses_before_a_byte_is_read() {
    let site = Site::new(
        "[[http.listener.web.connection_rule]]\nwhen = { source = '127.0.0.1' }\ndeny = true",
    );
    drop(std::net::TcpStream::connect(site.address));
    let labels = [("listener", "web"), ("outcome", "denied")];
    site.proxy.wait_for_metric("stillwell_tcp_rule_outcomes_total", &labels, 1);
    assert_eq!(site.get_from("127.0.0.2", "/", "").fate(), "app");
}
