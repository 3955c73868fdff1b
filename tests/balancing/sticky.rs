//! Cookies that keep a client with its server.

use crate::support::farm::{Farm, get};
use crate::support::{Directory, curl, finish};

/// The response's head, and the name of its server.
fn visit(farm: &Farm, headers: &str) -> (String, String) {
    farm.client().send(&get("/", headers)).message().unwrap()
}

fn cookie_in(head: &str) -> &str {
    head.split_once("Set-Cookie: ").unwrap().1.split([';', '|']).next().unwrap()
}

#[test]
fn curl_with_a_cookie_jar_stays_with_its_first_server_which_never_sees_the_cookie() {
    let farm = Farm::start(1, &["", "", ""], "sticky = { cookie = \"route\" }");
    let (directory, url) =
        (Directory::new().unwrap(), format!("http://{}/", farm.proxy.address("web")));
    for name in ["a", "b", "c"] {
        let jar = directory.path().join(name);
        let names = finish(curl().arg("-c").arg(jar).args([&url; 4])).success();
        assert_eq!(names, name.repeat(4));
    }
    assert!(farm.servers.iter().all(|it| it.log(|log| !log.heads.concat().contains("Cookie"))));
}

#[test]
fn the_cookie_has_its_attributes_and_is_set_only_when_it_has_to_be() {
    let keys = "[http.backend.app.sticky]\ncookie = \"s\"\ndomain = \"example.com\"\n\
                max_age = \"1h\"\nsecure = true\nsame_site = \"lax\"";
    let farm =
        Farm::start(1, &["cookie = \"one\"", "cookie = \"two\"", "!cookie = \"gone\""], keys);
    let (head, _) = visit(&farm, "X-Reply: Set-Cookie: s=forged|");
    let line = "Set-Cookie: s=one; Path=/; Domain=example.com; Max-Age=3600; Secure; HttpOnly; SameSite=Lax";
    assert!(head.contains(&format!("|{line}|Cache-Control: private|")), "{head}");
    assert!(!head.contains("forged"), "{head}");

    let (head, name) = visit(&farm, "Cookie: x=1; s=two; y=2|");
    assert!(name == "b" && !head.contains("Cookie") && !head.contains("Cache"), "{head}{name}");
    assert!(farm.servers[1].log(|log| log.heads[0].contains("|Cookie: x=1; y=2|")));
    for value in ["unknown", "gone", ""] {
        let (head, name) = visit(&farm, &format!("Cookie: s={value}|"));
        assert_eq!(cookie_in(&head), if name == "a" { "s=one" } else { "s=two" });
    }
}

#[test]
fn a_derived_value_is_the_same_on_every_instance_that_has_the_secret() {
    let start = |secret| {
        Farm::start(1, &["", ""], &format!("sticky = {{ cookie = \"s\", secret = \"{secret}\" }}"))
    };
    let (one, twin, other) = (start("x"), start("x"), start("y"));
    let heads = [&one, &one, &other].map(|farm| visit(farm, "").0);
    let [of_a, of_b, foreign] = heads.each_ref().map(|head| cookie_in(head));
    assert!(of_a != foreign && of_a.len() == 18 && !of_a.contains('.'), "{of_a} {foreign}");
    assert_eq!(twin.ask(&get("/", &format!("Cookie: {of_b}|")), 3), "bbb");
}

#[test]
fn a_prefix_rides_on_the_applications_cookie() {
    let keys = "sticky = { cookie = \"JSESSIONID\", mode = \"prefix\" }";
    let farm = Farm::start(1, &["cookie = \"s1\"", "cookie = \"s2\""], keys);
    assert!(!visit(&farm, "").0.contains("Cookie"));
    let (head, _) = visit(&farm, "X-Reply: Set-Cookie: JSESSIONID=x~y; Path=/a|");
    assert!(head.contains("|Set-Cookie: JSESSIONID=s2~x~y; Path=/a|"), "{head}");
    assert_eq!(farm.ask(&get("/", "Cookie: JSESSIONID=s2~x~y|"), 3), "bbb");
    assert!(farm.servers[1].log(|log| log.heads[1].contains("|Cookie: JSESSIONID=x~y|")));
}
