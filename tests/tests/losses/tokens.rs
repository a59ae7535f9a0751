//! The tokens that clients hold when a store moves, and what a new process must make of them.

use super::*;

/// Most of these have been through a cookie.
pub struct Tokens {
    start: Token,
    /// Each with the IDs that it covers.
    good: Vec<(Token, Vec<i64>)>,
    lost: Vec<(&'static str, Token)>,
}

pub fn as_text(token: &Token) -> Token {
    token.to_string().parse().unwrap()
}

impl Tokens {
    /// Writes two entries, and leaves.
    pub async fn of_two_entries(db: &Plimsoll<impl Kind>) -> Self {
        let (reader, writer) = (db.reader("log").await.unwrap(), db.writer("log", "a").await.unwrap());
        let start = reader.token();
        let (first, second) = (writer.append("one").await.unwrap(), writer.append("two").await.unwrap());
        reaches(&reader, &second).await;
        writer.close().await.unwrap();
        let both = vec![first.id().get(), second.id().get()];
        let good = vec![
            (as_text(first.token()), vec![first.id().get()]),
            (second.token().clone(), both.clone()),
            (as_text(&reader.token()), both),
        ];
        Self { start, good, lost: Vec::new() }
    }

    /// Writes before and after `back_up`, and leaves. One ID is open during it, below one that has committed.
    pub async fn around<B>(db: &Plimsoll<impl Kind>, back_up: impl AsyncFnOnce() -> B) -> (Self, B) {
        let mut this = Self::of_two_entries(db).await;
        let (slow, quick) =
            (db.writer("log", "slow").await.unwrap(), db.writer("log", "quick").await.unwrap());
        let open = slow.reserve(1).await.unwrap();
        let survivor = quick.append("three").await.unwrap();
        let covered = [this.good[1].1.clone(), vec![survivor.id().get()]].concat();
        this.good.push((as_text(survivor.token()), covered));
        let backup = back_up().await;

        let reader = db.reader("log").await.unwrap();
        let below = open.append("lost").await.unwrap();
        reaches(&reader, &survivor).await;
        this.lost.push(("a receipt below a survivor", as_text(below.token())));
        this.lost.push(("a reader's token that ends at a survivor", as_text(&reader.token())));
        let beyond = quick.append("lost").await.unwrap();
        reaches(&reader, &beyond).await;
        this.lost.push(("a receipt", beyond.token().clone()));
        this.lost.push(("a reader's token", as_text(&reader.token())));
        slow.close().await.and(quick.close().await).unwrap();
        (this, backup)
    }

    /// New writes cover every old ID. Then the good tokens must work, and the lost ones must not.
    pub async fn check(&self, db: &Plimsoll<impl Kind>) {
        let (reader, writer) = (db.reader("log").await.unwrap(), db.writer("log", "new").await.unwrap());
        let new = writer.append_all(["new"; 50]).await.unwrap();
        let now = reader.wait_for(new.token(), SOON).await.unwrap();
        reaches(&reader, &new).await;
        for (token, covered) in &self.good {
            reader.wait_for(token, SOON).await.unwrap();
            assert_eq!(&between(&reader, &self.start, token).await.unwrap(), covered);
            let later = between(&reader, token, &now).await.unwrap();
            assert!(new.ids().iter().all(|id| later.contains(&id.get())), "{later:?}");
        }

        let mut believed = Vec::new();
        for (what, token) in &self.lost {
            for (call, result) in [
                ("since", between(&reader, token, &now).await.map(drop)),
                ("until", between(&reader, &self.start, token).await.map(drop)),
                ("wait_for", reader.wait_for(token, SOON).await.map(drop)),
            ] {
                if !matches!(result, Err(Error::Refused(_))) {
                    believed.push(format!("{what}, in {call}: {result:?}"));
                }
            }
        }
        assert!(believed.is_empty(), "lost commits were not refused: {believed:#?}");
    }
}
