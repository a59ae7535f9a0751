use std::cmp::Ordering;

use proptest::prelude::*;

use super::*;

fn any_token(positions: impl Strategy<Value = i64> + Clone) -> impl Strategy<Value = Token> {
    let ahead = prop::collection::vec((1..5u64, positions.clone()), 0..4);
    (positions, ahead).prop_map(|(upto, ahead)| {
        Token::new(
            HISTORY,
            at(upto),
            ahead.into_iter().map(|(number, position)| (writer(number), at(position))),
        )
    })
}

/// The writes that a token stands for. Writer 5 is never ahead.
fn covered(token: &Token) -> Vec<bool> {
    (1..=5).flat_map(|number| (1..10).map(move |value| token.covers(writer(number), id(value)))).collect()
}

proptest! {
    #[test]
    fn tokens_round_trip(token in prop_oneof![any_token(0..=i64::MAX), any_token(i64::MIN..=0), any_token(1..9i64)]) {
        prop_assert_eq!(&token.to_string().parse::<Token>()?, &token);
        prop_assert_eq!(serde_json::from_str::<Token>(&serde_json::to_string(&token)?)?, token);
    }

    #[test]
    fn a_merge_covers_exactly_what_either_does(a in any_token(1..9i64), b in any_token(1..9i64), c in any_token(1..9i64)) {
        let merge = |a: &Token, b: &Token| a.merge(b).unwrap();
        let either: Vec<_> = covered(&a).into_iter().zip(covered(&b)).map(|(a, b)| a || b).collect();
        prop_assert_eq!(covered(&merge(&a, &b)), either);
        prop_assert_eq!(merge(&a, &b), merge(&b, &a));
        prop_assert_eq!(merge(&merge(&a, &b), &c), merge(&a, &merge(&b, &c)));
        prop_assert_eq!(merge(&a, &a), a);
    }

    #[test]
    fn order_is_inclusion(a in any_token(1..9i64), b in any_token(1..9i64)) {
        prop_assert_eq!(a <= b, covered(&a).into_iter().zip(covered(&b)).all(|(a, b)| !a || b));
        prop_assert_eq!(a.partial_cmp(&b), b.partial_cmp(&a).map(Ordering::reverse));
    }

    #[test]
    fn what_parses_prints_back(text in "p1_[0-9a-f]{0,2}_[-+0-9]{0,3}(~[0-9]{0,2}\\.?[-0-9]{0,3}){0,2}") {
        prop_assert!(text.parse::<Token>().map_or(true, |token| token.to_string() == text));
    }
}

#[test]
fn a_token_shows_its_parts() {
    let token: Token = "p1_9f_-56~2.-59~3.-58".parse().unwrap();
    assert_eq!((token.history(), token.upto(), token.latest()), (HISTORY, at(-56), at(-59)));
    assert!(token.ahead().eq([(writer(2), at(-59)), (writer(3), at(-58))]));
    assert!(
        token.covers(writer(3), id(-58))
            && !token.covers(writer(3), id(-59))
            && !token.covers(writer(1), id(-57))
    );
}

#[test]
fn tokens_of_different_histories_do_not_mix() {
    let (ours, theirs): (Token, Token) = ("p1_9f_5".parse().unwrap(), "p1_a0_5".parse().unwrap());
    assert_eq!((ours.merge(&theirs), ours.partial_cmp(&theirs)), (None, None));
}

#[test]
fn damaged_text_is_refused_with_its_cause() {
    let (longest, too_long) = ("x".repeat(1024 * 1024), "x".repeat(1024 * 1024 + 1));
    let cases = [
        (&longest[..], "does not start with p1_"),
        (&too_long[..], "longer than 1 MiB"),
        ("p1_9f", "no position"),
        ("p1_xy_5", "not hexadecimal"),
        ("p1_9f_9223372036854775808", "not a 64-bit integer"),
        ("p1_9f_5~2", "a writer has no position"),
        ("p1_9f_5~a.7", "not a number"),
        ("p1_9f_5~2.-7", "both up and down"),
        ("p1_9f_5~2.5", "not ahead"),
        ("p1_9f_5~2.6~2.7", "repeated"),
    ];
    for (text, cause) in cases {
        assert!(text.parse::<Token>().unwrap_err().to_string().contains(cause), "{cause}");
    }
}
