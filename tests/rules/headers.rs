//! Changing the headers of requests and responses.

use std::net::TcpListener;

use crate::site::{Reply, Site};
use crate::support::Proxy;
use crate::support::wire::Wire;

#[test]
fn request_headers_are_deleted_replaced_set_and_added() {
    let site = Site::new(
        r"[[rule]]
          delete_request_headers = 'x-gone'
          replace_request_headers = { Cookie = { regex = 'old=(\w+)', with = 'new={1}' } }
          set_request_headers = { X-One = 'set', Host = 'inner:81', X-Was = '{host} {header:X-One}' }
          add_request_headers = { X-Many = ['b', 'c'] }",
    );
    let reply =
        site.get("/", "X-Gone: 1|Cookie: a=1; old=2|Cookie: b=3|x-one: 1|X-One: 2|X-Many: a|");
    assert_eq!(reply.sent("X-Gone"), [""; 0]);
    assert_eq!(reply.sent("Cookie"), ["a=1; new=2", "b=3"]);
    assert_eq!((reply.sent("X-One"), reply.sent("Host")), (vec!["set"], vec!["inner:81"]));
    assert_eq!(reply.sent("X-Was"), ["site.example 1, 2"]);
    assert_eq!(reply.sent("X-Many"), ["a", "b", "c"]);
}

#[test]
fn placeholders_tell_about_the_request_and_its_connection() {
    let site = Site::new(
        "[[rule]]\nwhen = { host_regex = '^([a-z]+)[.]' }\n[http.listener.web.rule.set_request_headers]
         A = '{source}:{source_port} {destination}:{destination_port}'
         B = '{method} {scheme} {host} {authority} {path} {query} {target} {1} {{x} {\"a\":{}}'",
    );
    let mut client = site.client();
    let reply = Reply::on(client.send("GET /a%0d%0ab?c HTTP/1.1|Host: Shop.example:81||"));
    assert_eq!(
        reply.sent("A"),
        [format!("{} {}", client.socket().local_addr().unwrap(), site.address)]
    );
    let expected =
        "GET http shop.example Shop.example:81 /a%0d%0ab c /a%0d%0ab?c shop {x} {\"a\":{}}";
    assert_eq!(reply.sent("B"), [expected]);
}

#[test]
fn an_encoded_line_break_stays_encoded_and_a_host_stays_a_host() {
    let site = Site::new(
        "[[rule]]\nwhen = { path_regex = '^/(.*)' }\nset_request_headers = { A = '{1} {host}' }
         [[rule]]\nwhen = { header_present = 'To' }\nset_request_headers = { Host = '{header:To}' }",
    );
    assert_eq!(site.get("/a%0D%0AB:1", "Host: x%0ay|").sent("A"), ["a%0D%0AB:1 x%0Ay"]);
    assert_eq!(site.get("/", "To: a b|").status, 400);
}

#[test]
fn response_headers_can_depend_on_the_request_and_on_the_response() {
    let site = Site::new(
        "[[rule]]\nwhen = { path = '/api', status = '2xx' }\nset_response_headers = { Asked = '{path}' }
         [[rule]]\nwhen = { path = '/api' }\nset_path = '/moved'\nbackend = 'api'
         [[rule]]\ndelete_response_headers = 'X-Powered-By'
         replace_response_headers = { Location = { regex = '^http://inner', with = 'https://{host}' } }
         [[rule]]\nwhen = { status = [404, '500-599'], not = { response_header_present = 'Cache-Control' } }
         add_response_headers = { Cache-Control = 'no-store' }",
    );
    let reply =
        site.get("/api", "Reply-Header: X-Powered-By: x|Reply-Header: Location: http://inner/a|");
    assert_eq!((reply.header("Asked"), reply.header("X-Powered-By")), (vec!["/api"], vec![]));
    assert_eq!(reply.header("Location"), ["https://site.example/a"]);
    assert_eq!(reply.header("Cache-Control"), [""; 0]);

    let reply = site.get("/api", "Reply-Status: 503|");
    assert_eq!((reply.header("Asked"), reply.header("Cache-Control")), (vec![], vec!["no-store"]));
    let reply = site.get("/", "Reply-Status: 404|Reply-Header: Cache-Control: public|");
    assert_eq!(reply.header("Cache-Control"), ["public"]);
}

#[test]
fn a_header_of_ours_cannot_be_removed_doubled_or_sent_after_the_body() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let site = Site::of(Proxy::start(&format!(
        "[http.backend.app]\nservers = '{}'\n[http.listener.web]\naddress = '127.0.0.1:0'
         backend = 'app'\nforwarded_headers = true
         rule = [{{ delete_request_headers = 'X-Admin', set_request_headers = {{ X-User = 'guest' }} }}]",
        server.local_addr().unwrap()
    )));
    let mut client = site.client();
    client.send(
        "POST / HTTP/1.1|Host: a|Connection: X-Forwarded-For|X_User: root|x_admin: 1|\
         Transfer-Encoding: chunked||0|X-User: root|X_Admin: 1|X-Forwarded-For: 10.0.0.1|Sum: 5||",
    );
    Wire::new(server.accept().unwrap().0).expect(
        "POST / HTTP/1.1|Host: a|Transfer-Encoding: chunked|X-Forwarded-For: 127.0.0.1|\
         X-Forwarded-Proto: http|X-User: guest||0|Sum: 5||",
    );
}

#[test]
fn rules_cannot_grow_a_head_without_bound() {
    let double = "[[rule]]\nset_request_headers = { A = '{header:A}{header:A}' }\n";
    let site = Site::new(&double.repeat(8));
    assert_eq!(site.get("/", "A: x|").sent("A"), ["x".repeat(256)]);
    assert_eq!(site.get("/", &format!("A: {}|", "x".repeat(1000))).status, 431);
}
