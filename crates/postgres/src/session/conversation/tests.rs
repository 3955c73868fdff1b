use std::sync::Arc;

use stillwell_config::postgres::{Backend, PoolMode};

use super::*;
use crate::server::Profile;
use crate::session::Store;
use crate::session::connection::Turn;
use crate::settings::Reports;
use crate::wire::{CancelKey, Header, framed};

/// Both ends of a lease, in memory. Messages are written as a tag and then a body.
struct Bench {
    conversation: Conversation<'static>,
    upstream: Lane,
    state: State,
    connection: Connection,
}

impl Bench {
    fn new(mode: PoolMode) -> Self {
        Self::of(mode, State::new(Profile { settings: Arc::default(), told: Reports::default() }))
    }

    /// On a connection that another client has had.
    fn of(mode: PoolMode, mut state: State) -> Self {
        let terms = Terms {
            mode,
            probes_always: false,
            copies_per_connection: 2,
            repeated_lifetime: None,
            bytes_per_client: 1000,
            screen: None,
            store: Box::leak(Box::new(Store::new(&Backend::new(
                Vec::<stillwell_config::Address>::new(),
            )))),
            site: Box::leak(Box::default()),
            lore: Box::leak(Box::default()),
        };
        let mut connection = Connection::new(CancelKey::default(), Reports::default());
        connection.last_turn = Some(Turn { client: 0, number: 0 });
        let mut upstream = Lane::default();
        let sides =
            &mut Sides { upstream: &mut upstream, state: &mut state, connection: &mut connection };
        Self {
            conversation: Conversation::open(terms, None, true, sides),
            upstream,
            state,
            connection,
        }
    }

    fn moved(self) -> Self {
        assert!(self.is_at_rest());
        Self::of(PoolMode::Transaction, self.state)
    }

    fn with<T>(&mut self, act: impl FnOnce(&mut Conversation<'static>, &mut Sides<'_>) -> T) -> T {
        let Self { conversation, upstream, state, connection } = self;
        act(conversation, &mut Sides { upstream, state, connection })
    }

    /// The tags that reach the server.
    fn client(&mut self, messages: &[&str]) -> String {
        feed(&mut self.upstream, messages);
        self.with(Conversation::hear_client).unwrap();
        drain(&mut self.upstream)
    }

    /// The tags that reach the client.
    fn server(&mut self, messages: &[&str]) -> Result<String, Break> {
        feed(&mut self.conversation.downstream, messages);
        self.with(Conversation::hear_server)?;
        Ok(drain(&mut self.conversation.downstream))
    }

    fn wind_down(&mut self) -> String {
        self.with(Conversation::wind_down);
        drain(&mut self.upstream)
    }

    fn is_at_rest(&self) -> bool {
        self.conversation.is_at_rest(&self.upstream, &self.connection)
    }
}

const PARSE: &str = "Ps\0select 1\0\0\0";
const BIND: &str = "B\0s\0\0\0\0\0\0\0";
const NO_TYPES: &str = "t\0\0";
const ERROR: &str = "EC42000\0\0";
const NO_COLUMNS: &str = "T\0\0";

/// A client that has prepared `s`, on a connection that lacks it.
fn with_a_statement_elsewhere() -> Bench {
    let mut bench = Bench::new(PoolMode::Transaction);
    assert_eq!(bench.client(&[PARSE, BIND, "E", "S"]), "PDBES");
    assert_eq!(bench.server(&["1", NO_TYPES, NO_COLUMNS, "2", "C", "ZI"]).unwrap(), "12CZ");
    bench.moved()
}

fn feed(lane: &mut Lane, messages: &[&str]) {
    for message in messages.iter().map(|message| message.as_bytes()) {
        lane.inbox().extend_from_slice(&framed(message[0], &message[1..]));
    }
}

fn drain(lane: &mut Lane) -> String {
    let (mut bytes, mut tags) = (lane.output(), String::new());
    while let Some(header) = Header::parse(bytes).unwrap() {
        tags.push(header.tag as char);
        bytes = &bytes[Header::SIZE + header.length..];
    }
    lane.drop_output();
    tags
}

#[test]
fn a_bind_never_finds_a_strangers_unnamed_statement() {
    let mut bench = Bench::new(PoolMode::Transaction);
    assert_eq!(bench.client(&["B\0\0", "E", "S"]), "CBES");
    assert_eq!(bench.server(&["3", ERROR, "ZI"]).unwrap(), "EZ");
    assert!(bench.is_at_rest());
}

#[test]
fn a_bind_waits_once_for_its_statement_to_be_parsed_again() {
    let mut bench = with_a_statement_elsewhere();
    assert_eq!(bench.client(&[BIND, "E", BIND, "E", "S"]), "PDH");
    assert_eq!(bench.server(&["1", NO_TYPES, NO_COLUMNS]).unwrap(), "");
    assert_eq!(bench.client(&[]), "SBEBES");
}

#[test]
fn a_statement_that_comes_out_in_another_shape_is_never_run() {
    let mut bench = with_a_statement_elsewhere();
    bench.client(&[BIND, "E", "S"]);
    bench.server(&["1", NO_TYPES, "n"]).unwrap();
    assert_eq!(bench.client(&[]), "DH");
    assert_eq!(bench.server(&[ERROR]).unwrap(), "E");
    assert_eq!(bench.conversation.failures[0].sqlstate(), "0A000");
    assert_eq!(bench.client(&[]), "S");
}

#[test]
fn a_query_whose_statement_cannot_be_made_is_not_sent_and_still_ends() {
    let mut bench = with_a_statement_elsewhere();
    assert_eq!(bench.client(&["Qexecute s\0"]), "PH");
    assert_eq!(bench.server(&[ERROR]).unwrap(), "E");
    assert_eq!(bench.client(&[]), "S");
    assert_eq!(bench.server(&["ZI"]).unwrap(), "Z");
}

#[test]
fn a_later_batch_waits_to_learn_whether_a_parse_succeeded() {
    let mut bench = Bench::new(PoolMode::Transaction);
    assert_eq!(bench.client(&[PARSE, "S", PARSE, "S"]), "PDS");
    bench.server(&[ERROR, "ZI"]).unwrap();
    assert_eq!(bench.client(&[]), "PDS");
}

#[test]
fn only_sql_that_may_leave_state_has_its_ready_withheld_and_holds_up_the_next() {
    let mut bench = Bench::new(PoolMode::Transaction);
    let local = "Qbegin; set local app.t = 1; select set_config('app.u', '2', true); commit\0";
    assert_eq!(bench.client(&[local, "Qset app.t = 1\0", "Qselect 1\0"]), "QQ");
    assert_eq!(bench.server(&["C", "ZI", "CSET\0", "ZI"]).unwrap(), "CZC");
    assert_eq!(bench.client(&[]), "");
    bench.connection.traces.settle();
    bench.with(Conversation::resume).unwrap();
    assert_eq!((bench.server(&[]).unwrap(), bench.client(&[])), ("Z".into(), "Q".into()));
}

#[test]
fn half_a_notice_after_the_last_reply_keeps_the_connection() {
    let mut bench = Bench::new(PoolMode::Transaction);
    bench.client(&["Q\0"]);
    bench.server(&["I", "ZI"]).unwrap();
    assert!(bench.is_at_rest());
    bench.conversation.downstream.inbox().push(b'N');
    assert!(!bench.is_at_rest());
}

#[test]
fn statement_mode_sends_nothing_into_an_open_transaction() {
    let mut bench = Bench::new(PoolMode::Statement);
    assert_eq!(bench.client(&["Qbegin\0", "Qdelete\0"]), "Q");
    assert!(matches!(bench.server(&["CBEGIN\0", "ZT"]), Err(Break::ClientFault(_))));
}

#[test]
fn unsynced_work_is_rolled_back_before_any_sync() {
    let mut bench = Bench::new(PoolMode::Transaction);
    bench.client(&["P\0\0", "B\0\0", "E"]);
    assert_eq!(bench.wind_down(), "H");
    bench.server(&["1", NO_TYPES, "n", "2", "CINSERT 0 1\0"]).unwrap();
    assert_eq!(bench.wind_down(), "QS");
    bench.server(&["N", "CROLLBACK\0", "ZI", "ZI"]).unwrap();
    assert!(bench.is_at_rest());
}

#[test]
fn an_abandoned_copy_is_failed_and_fenced() {
    let mut bench = Bench::new(PoolMode::Transaction);
    bench.client(&["P\0\0", "B\0\0", "E", "S"]);
    bench.server(&["1", NO_TYPES, "n", "2", "G"]).unwrap();
    assert_eq!(bench.client(&["d", "S", "d"]), "dSd");
    assert_eq!(bench.wind_down(), "f");
    bench.server(&[ERROR]).unwrap();
    assert_eq!(bench.wind_down(), "SCS");
    bench.server(&["ZI", "3", "ZI"]).unwrap();
    assert_eq!(bench.wind_down(), "S");
    bench.server(&["ZI"]).unwrap();
    assert!(bench.is_at_rest());
}

#[test]
fn a_fatal_error_is_passed_on_even_when_nothing_is_owed() {
    let mut bench = Bench::new(PoolMode::Session);
    assert!(matches!(bench.server(&["ESSCHWER\0VFATAL\0C57P01\0\0"]), Err(Break::ServerFarewell)));
    assert_eq!(drain(&mut bench.conversation.downstream), "E");
}

#[test]
fn a_transaction_that_is_said_to_have_ended_without_a_reply_keeps_the_connection() {
    let mut bench = Bench::new(PoolMode::Transaction);
    bench.client(&["B\0\0", "E", "Q\0", "CP\0", "S", "S"]);
    assert_eq!(bench.server(&["3", "2", "C", "I", "ZT", "3", "ZI", "ZI"]).unwrap(), "2CIZ3ZZ");
    assert!(!bench.is_at_rest());
    bench.client(&["Q\0"]);
    bench.server(&[ERROR, "ZI"]).unwrap();
    assert!(bench.is_at_rest());
}

#[test]
fn a_message_that_is_never_answered_is_not_sent_if_the_server_would_object() {
    let long = |tag: &str| tag.to_owned() + &"x".repeat(9_997);
    for message in ["Hx".to_owned(), long("c"), long("f")] {
        let mut bench = Bench::new(PoolMode::Transaction);
        feed(&mut bench.upstream, &["Q\0", &message]);
        assert!(matches!(bench.with(Conversation::hear_client), Err(Break::ClientFault(_))));
        assert_eq!(drain(&mut bench.upstream), "Q");
    }
}

#[test]
fn no_request_goes_out_before_the_rest_of_a_fragment() {
    let mut bench = Bench::new(PoolMode::Transaction);
    bench.conversation.downstream.inbox().extend_from_slice(b"N\0\0");
    assert_eq!((bench.server(&[]).unwrap(), bench.client(&["Q\0"])), ("".into(), "".into()));
    bench.conversation.downstream.inbox().extend_from_slice(b"\0\x05\0");
    assert_eq!((bench.server(&[]).unwrap(), bench.client(&[])), ("N".into(), "Q".into()));
}

#[test]
fn a_backslash_is_doubted_until_the_server_has_said_what_it_means() {
    let is_reviewed = |first: &str, second: &str| {
        let mut bench = Bench::new(PoolMode::Transaction);
        assert_eq!(bench.client(&[first, second]), "QQ");
        bench.conversation.needs_review(&bench.connection)
    };
    let legacy = "Qbegin; set local standard_conforming_strings = off\0";
    let hidden = "Qselect '\\''; set a.a = 1; commit; --'\0";
    assert!(is_reviewed(legacy, hidden));
    assert!(!is_reviewed(legacy, "Qselect 'a'\0") && !is_reviewed("Qbegin\0", hidden));
}
