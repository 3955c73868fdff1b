//! After the login.

use super::*;

const COLUMNS: &[u8] = b"T\0\0\0\x06\0\0";
const ROW: &[u8] = b"D\0\0\0\x0b\0\x01\0\0\0\x01x";

/// The server stays silent after each answer, and doesn't close.
fn each_ends_its_session(cases: &[(&[&[u8]], &str)], backend: &str) {
    let (play, mut clients) = Play::with_clients(cases.len() + 1, "", backend);
    for ((answer, before), client) in cases.iter().zip(&mut clients) {
        let mut server = play.ask(client);
        server.send(answer);
        assert_eq!(client.until('\0'), format!("{before} {BROKEN}").trim_start(), "{answer:?}");
        assert_dropped(server);
    }
    play.serves(&mut clients[cases.len()]);
}

#[test]
fn an_impossible_length_or_tag_is_not_waited_out() {
    let answers: [&[&[u8]]; 9] = [
        &[b"D\0\0\0\x03"],
        &[b"D\xff\xff\xff\xff"],
        &[b"T\x7f\xff\xff\xff"],
        &[b"C\0\x10\0\0"],
        &[b"Z\0\0\0\x50I"],
        &[b"I\0\0\0\x05x"],
        &[b"?"],
        &[b"R\0\0\0\x08\0\0\0\x03"],
        &[b"HTTP/1.1 400 Bad Request\r\n\r\n"],
    ];
    each_ends_its_session(&answers.map(|answer| (answer, "")), "");
}

/// The first two are what a client meets if they were left over from the last one's query.
#[test]
fn a_reply_out_of_turn_is_no_success() {
    let cases: [(&[&[u8]], &str); 6] = [
        (&[READY, COLUMNS, ROW, DONE, READY], ""),
        (&[ROW, COLUMNS, ROW, DONE, READY], ""),
        (&[COLUMNS, ROW, READY], "T [x]"),
        (&[&message(b'E', "SERROR\0C42000\0\0"), DONE, READY], "ERROR:42000"),
        (&[&message(b'H', [0; 3]), &data("1"), DONE, READY], "H d"),
        (&[DONE, &message(b'Z', "?")], "C"),
    ];
    each_ends_its_session(&cases, "");
}

#[test]
fn what_follows_the_last_reply_reaches_no_other_client() {
    let strays: [&[u8]; 5] = [READY, ROW, b"\0", b"Z\0", b"stray"];
    let answers = strays.map(|stray| [DONE, READY, stray]);
    each_ends_its_session(&answers.each_ref().map(|answer| (&answer[..], "C ZI")), "");
}

#[test]
fn half_a_notice_after_the_last_reply_does_not_keep_the_connection_for_good() {
    let (play, mut clients) = Play::with_clients(2, "", "");
    let mut server = play.ask(&mut clients[0]);
    let hasty = "pool_size = 1\ncatalog_interval = '1h'\nconnect_timeout = '100ms'";
    play.proxy.reload(&config(&[play.stage.address()], TRUST, hasty));
    server.send(&[DONE, READY, &NOTICE[..3]]);
    assert_eq!(clients[0].until('\0'), format!("C ZI {BROKEN}"));
    assert_dropped(server);
}

#[test]
fn an_error_without_a_sqlstate_is_replaced_by_one_that_has_it() {
    let errors =
        ["", "\0", "SERROR\0Mno code\0\0", "SFATAL\0\0", "C420"].map(|it| message(b'E', it));
    let answers = errors.each_ref().map(|error| [error, READY]);
    each_ends_its_session(&answers.each_ref().map(|answer| (&answer[..], "")), "");
}

#[test]
fn an_answer_that_is_cut_at_any_byte_ends_in_an_error_after_its_whole_messages() {
    let (parts, words) = ([COLUMNS, ROW, DONE, READY], ["", "T ", "T [x] ", "T [x] C "]);
    let answer = parts.concat();
    let (play, mut clients) = Play::with_clients(answer.len() + 1, "", "");
    for (cut, client) in clients[..answer.len()].iter_mut().enumerate() {
        play.ask(client).send(&[&answer[..cut]]);
        let whole = (1..4).filter(|&count| parts[..count].concat().len() <= cut).count();
        assert_eq!(client.ready(), format!("{}FATAL:08006 closed", words[whole]), "at {cut}");
    }
    play.serves(&mut clients[answer.len()]);
}

#[test]
fn no_statement_runs_after_a_replay_that_only_seems_to_have_succeeded() {
    let (play, _) = Play::with_clients(0, "", "");
    for answer in [&[READY][..], &[DONE, READY, READY], &[DONE, &message(b'?', ""), READY]] {
        let parameters = [("user", "app"), ("application_name", "own")];
        let mut client = Wire::start(play.proxy.address("main"), &parameters);
        assert_eq!(client.ready(), IN);
        let mut server = play.ask(&mut client);
        assert!(!server.send(answer).until('Q').contains('Q'));
        assert_eq!(client.ready(), BROKEN);
    }
}

#[test]
fn a_replay_that_the_server_ends_over_is_made_on_another_connection() {
    let (play, mut clients) = Play::with_clients(1, "", "");
    let mut server = play.ask(&mut clients[0]);
    let parameters = [("user", "app"), ("application_name", "own")];
    let mut client = Wire::start(play.proxy.address("main"), &parameters);
    assert_eq!(client.ready(), IN);
    client.send(&[&query("select 1")]);
    server.send(&[DONE, READY]).until('Q');
    server.send(&[&message(b'E', "SFATAL\0C25P04\0Mtransaction timeout\0\0")]);
    drop(server);
    let mut server = play.admit();
    for _ in ["the replay", "the query"] {
        server.until('Q');
        server.send(&[DONE, READY]);
    }
    assert_eq!(client.ready(), "C ZI");
}

#[test]
fn neither_silence_nor_endless_notices_outlast_query_timeout() {
    for noise in [&b""[..], NOTICE, &message(b'S', "a\0b\0")] {
        let (play, mut clients) = Play::with_clients(2, "query_timeout = '1h'", "");
        let listener = format!("{TRUST}\nquery_timeout = '50ms'");
        let hasty = "pool_size = 1\ncatalog_interval = '1h'\nconnect_timeout = '100ms'";
        // A replay is not needed, so the timeouts meet nothing but the second query.
        let mut server = play.ask(&mut clients[0]);
        server.send(&[DONE, READY]);
        clients[0].ready();
        play.proxy.reload(&config(&[play.stage.address()], &listener, hasty));
        clients[0].send(&[&query("select 1")]);
        server.until('Q');
        let flooding = (!noise.is_empty())
            .then(|| flood(Wire::over(server.socket.get_ref().try_clone().unwrap()), noise));
        assert_eq!(clients[0].ready(), "FATAL:57014 closed");
        assert_dropped(server);
        flooding.into_iter().for_each(|thread| thread.join().unwrap());
        play.proxy.wait_for_metric("stillwell_pool_connections", &[], 0);
    }
}

/// That SQLSTATE alone would only mean that the catalog is closed to the role.
#[test]
fn a_connection_is_asked_nothing_more_once_it_has_fallen_out_of_step_over_the_catalog() {
    let play = Play::new(TRUST, "");
    let mut client = play.start();
    let mut server = play.admit();
    assert_eq!(client.ready(), IN);
    client.send(&[&query("select 1")]);
    while server.receive().unwrap().0 != b'S' {}
    server.send(&[&message(b'E', "SERROR\0C42501\0\0"), DONE, READY]);
    assert!(!server.until('Q').contains('Q'));
}

fn tags_to_sync(server: &mut Wire) -> String {
    let tags = std::iter::from_fn(|| server.receive()).map(|(tag, _)| char::from(tag));
    tags.take_while(|&tag| tag != 'S').collect()
}

/// A cancel or a conflict with recovery can hit any message, though hardly ever this one.
#[test]
fn an_error_for_the_close_that_stands_for_a_repeated_parse_leaves_no_unnamed_statement() {
    const PARSED: &[u8] = b"1\0\0\0\x04";
    let backend = "prepare_repeated = true\nrepeated_lifetime = '1h'";
    let (play, mut clients) = Play::with_clients(1, "", backend);
    let client = &mut clients[0];
    let mut server = play.ask(client);
    server.send(&[DONE, READY]);
    client.ready();
    let batch = [&parse("", "select 1")[..], &bind(""), &execute(0), SYNC];
    for _ in 0..2 {
        client.send(&batch);
        for tag in tags_to_sync(&mut server).bytes() {
            match tag {
                b'P' => server.send(&[PARSED]),
                b'D' => server.send(&[&message(b't', "\0\0"), COLUMNS]),
                b'B' => server.send(&[&message(b'2', "")]),
                b'E' => server.send(&[DONE]),
                _ => server.send(&[&message(b'3', "")]),
            };
        }
        server.send(&[READY]);
        assert_eq!(client.ready(), "1 2 C ZI");
    }
    client.send(&batch);
    assert_eq!(tags_to_sync(&mut server), "CBE");
    server.send(&[&message(b'E', "SERROR\0VERROR\0C57014\0Mcancelled\0\0"), READY]);
    assert_eq!(client.ready(), "ERROR:57014 ZI");

    client.send(&[&bind(""), &execute(0), SYNC]);
    assert_eq!(tags_to_sync(&mut server), "CBE");
}
