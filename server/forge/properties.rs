//! The invariants of the directive parser, on seeded random comments.

use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};

use super::invariants;

/// The fragments that random comments are built from, separated by `|`.
const PIECES: &str = "\n/drover reply |\n/drover replan|/drover |approve |--now |\n|\n\n|\r\n|> |- |    |```|`|\\|å|word |\
    <!--|-->|<pre>|</pre>|<a b='|>|[|]|![|](u 't')|]: u|&#27;|&#8203;|\x1b[1m|\u{200b}|===|\t";

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 2000, ..Default::default() })]

    #[test]
    fn only_an_authors_own_lines_give_directives(pieces in vec(select(Vec::from_iter(PIECES.split('|'))), 0..16)) {
        invariants::comment_reading(&pieces.concat());
    }
}
