use proptest::prelude::*;

use super::bench::Bench;
use super::model::Model;
use crate::fuzzing::{Cuts, Input, split};

const STARTS: [&str; 5] = [
    "Qcopy\0",
    "Qcopy; copy\0",
    "Qcopy view\0",
    "P\0copy\0\0\0|B\0\0\0\0\0\0\0\0|E\0\0\0\0\0",
    "P\0copy view\0\0\0|B\0\0\0\0\0\0\0\0|E\0\0\0\0\0",
];
const DATA: [&str; 5] = ["S", "S", "H", "d1", "dbad"];
const ENDS: [&str; 3] = ["c", "fno\0", "dbad"];
const BEHIND: [&str; 7] =
    ["S", "S", "Qinsert\0", "Qbegin\0", "Qrollback\0", "Pa\0nonsense\0\0\0", "CPnone\0"];

fn copy() -> impl Strategy<Value = Vec<&'static str>> {
    use prop::collection::vec;
    use prop::sample::select;
    (
        select(&STARTS[..]),
        vec(select(&DATA[..]), 0..4),
        select(&ENDS[..]),
        vec(select(&BEHIND[..]), 0..4),
    )
        .prop_map(|(start, data, end, behind)| {
            let ends = vec![end; start.matches("copy").count()];
            [vec![start], data, ends, behind].concat()
        })
}

/// The tags, and the status of each ReadyForQuery.
fn outline(replies: &[u8]) -> String {
    let shown =
        |(tag, body): (u8, &[u8])| [&[tag][..], if tag == b'Z' { body } else { b"" }].concat();
    split(replies).0.into_iter().flat_map(shown).map(char::from).collect()
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(1000))]

    #[test]
    fn copies_look_as_they_do_directly_wherever_their_syncs_are(
        copies in prop::collection::vec(copy(), 1..4),
        options in prop::sample::select(&[0b0, 0b1, 0b1_0000, 0b1_0001, 0b101_0000, 0b1001_0100][..]),
        seed: u8,
    ) {
        let text = copies.concat().join("|") + "|S";
        let input = Input { options, cuts: Cuts::new(seed), text: text.as_bytes() };
        let requests = input.messages().concat();
        let (_, replies) = Bench::run(input, &requests, Vec::new());
        prop_assert_eq!(outline(&replies), outline(&Model::new().take(&requests)));
    }
}
