//! Paths drawn from the model's cursor worlds drive real cursors, trims and resets on a real SQLite store.
//!
//! After each step the store and the consumers are put into the words in which the model describes its state. The two
//! texts must be the same: the entries and what is gone, the cursor's position, term and lease, and for each consumer
//! its page and whether it holds the cursor, stands by or has failed.

mod consumer;
mod gated;
mod paths;

use std::collections::BTreeSet;
use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use plimsoll::store::{Bookmark, CursorStore, Limit, Page, Store, Term, Told};
use plimsoll::{
    Error, Id, Name, Options, Plimsoll, Position, Reader, Refusal, Sqlite, Trim, Trimmed, Writer,
};
use plimsoll_model::safeguard::Mutant;
use plimsoll_tests::{FaultyStore, StoreFault};

use self::consumer::{Consumer, unexpected};
use self::gated::{Call, Gated, Halt, Reached};
use self::paths::{Path, aim, paths};

const CURSOR: &str = "c";
/// The model's unit of time. It is so long that nobody renews a lease, or polls twice.
const LEASE: Duration = Duration::from_secs(24 * 60 * 60);

/// How the library differs from the model, if it does.
type Verdict<T = ()> = Result<T, String>;

struct Lockstep<S: CursorStore> {
    stream: Name,
    file: Sqlite,
    store: Gated<S>,
    operator: Plimsoll<Gated<S>>,
    writer: Writer<Sqlite>,
    consumers: Vec<Consumer<S>>,
    trim: Option<Call<Trimmed>>,
    /// Its entry, and whether it is forced.
    purge: Option<(i64, bool)>,
}

impl<S: CursorStore + Clone> Lockstep<S> {
    async fn run(file: &Sqlite, store: &S, stranger: &Reader<S>, path: &Path) -> Verdict {
        let (stream, store) = (format!("seed-{}", path.seed), Gated(store.clone(), Arc::default()));
        let writer = open(file.clone()).writer(&stream, "w").await.unwrap();
        writer.append_all(["2", "3"]).await.unwrap();
        let mut consumers = Vec::new();
        for _ in
            path.steps[0].state.lines().filter(|line| matches!(line.split_once(':'), Some(("p" | "q", _))))
        {
            consumers.push(Consumer::new(open(store.clone()).reader(&stream).await.unwrap(), store.clone()));
        }
        let (stream, file, operator) = (stream.parse().unwrap(), file.clone(), open(store.clone()));
        let mut this = Self { stream, file, store, operator, writer, consumers, trim: None, purge: None };
        for (number, step) in (1..).zip(&path.steps) {
            let differ = |how| {
                let (seed, words, state, run) = (path.seed, &step.words, &step.state, &path.run);
                format!("seed {seed}, move {number}, `{words}`: {how}\nThe model has\n{state}\n{run}")
            };
            this.step(&step.words, stranger).await.map_err(differ)?;
            let state = this.describe().await;
            if state != step.state {
                return Err(differ(format!("the library has\n{state}")));
            }
        }
        Ok(())
    }

    async fn step(&mut self, words: &str, stranger: &Reader<S>) -> Verdict {
        let (operator, stream) = (self.operator.clone(), self.stream.as_str().to_owned());
        match (words.split_once(' ').unwrap(), aim(words)) {
            (("p", words), _) => self.consumers[0].step(words, stranger).await?,
            (("q", words), _) => self.consumers[1].step(words, stranger).await?,
            (("time", _), _) => self.store.1.lock().unwrap().now += LEASE,
            (("entry", _), _) => {
                self.writer.append("4").await.unwrap();
                for consumer in &self.consumers {
                    consumer.reader.refresh().await.unwrap();
                }
            }
            (_, Some(("trim", last))) => {
                let mut trim = Trim::through(Position::new(last));
                trim.force = words.contains("forced");
                let mut call =
                    self.store.call(async move { operator.reader(&stream).await?.trim(trim).await });
                match call.next().await {
                    Reached::Halt(Halt::Trim(through)) if through.get() == last => self.trim = Some(call),
                    other => return unexpected(other),
                }
            }
            // If that is refused, it would plan again.
            ((_, "trim deletes"), _) => match self.trim.take().unwrap().next().await {
                Reached::Halt(Halt::Trim(_)) | Reached::End(Ok(_)) => {}
                other => return unexpected(other),
            },
            (_, Some((_, id))) => self.purge = Some((id, words.contains("forced"))),
            ((_, "purge deletes"), _) => self.purge().await,
            ((_, "cursor is dropped"), _) => {
                let delete = self.store.call(async move { operator.delete_cursor(&stream, CURSOR).await });
                delete.finish().await.unwrap();
            }
            _ => {
                let position =
                    words.strip_prefix("the cursor is reset to ").expect("a move that the test knows");
                self.reset(Position::new(position.parse().unwrap())).await?;
            }
        }
        Ok(())
    }

    /// The model's reset is the transaction that replaces the cursor. A trim may have come since the cursor was read.
    async fn reset(&self, position: Position) -> Verdict {
        let (operator, stream) = (self.operator.clone(), self.stream.as_str().to_owned());
        let before = self.bookmark().await;
        self.store.1.lock().unwrap().hides_trims = true;
        let reset =
            self.store.call(async move { operator.reset_cursor(&stream, CURSOR, Some(position)).await });
        match (reset.finish().await, self.bookmark().await == before) {
            (Ok(_), false) | (Err(Error::Refused(Refusal::Trimmed { .. })), true) => Ok(()),
            other => unexpected(other),
        }
    }

    /// Stands in for a room's purge, which cannot take one entry of the log. What is tested is what cursors make of it.
    async fn purge(&mut self) {
        let (id, force) = self.purge.take().unwrap();
        if !force && self.bookmark().await.is_some_and(|cursor| cursor.position.get() < id) {
            return;
        }
        let name = self.stream.as_str().to_owned();
        let purge = self.file.transact(move |sql| {
            let key: i64 =
                sql.query_one("SELECT key FROM plimsoll_streams WHERE name = ?", [name], |row| row.get(0))?;
            if sql.execute("DELETE FROM plimsoll_log WHERE stream = ? AND id = ?", [key, id])? > 0 {
                let note = "INSERT INTO plimsoll_removals (stream, number, last_id)
                            SELECT ?1, count(*) + 1, ?2 FROM plimsoll_removals WHERE stream = ?1";
                sql.execute(note, [key, id])?;
            }
            Ok(())
        });
        purge.await.unwrap();
    }

    async fn bookmark(&self) -> Option<Bookmark> {
        self.file.cursor(&self.stream, &CURSOR.parse().unwrap()).await.unwrap().bookmark
    }

    async fn describe(&self) -> String {
        let all = Page { after: Position::BEGINNING, through: Position::new(i64::MAX) };
        let page = self.file.entries(&self.stream, all, Limit::new(100, 100)).await.unwrap();
        let cursor = self.file.cursor(&self.stream, &CURSOR.parse().unwrap()).await.unwrap();
        let controls = self.store.1.lock().unwrap();
        let number = |term: Term| controls.terms.iter().position(|&drawn| drawn == term).unwrap() + 1;
        let mut text = format!(
            "time {}\nentries {}, trimmed through {}, removals: {}\n",
            controls.now.as_secs() / LEASE.as_secs(),
            set(page.entries.iter().map(|entry| entry.id)),
            page.trimmed,
            Told::of_all(&page.removals).get()
        );
        text += &cursor.bookmark.map_or("no cursor\n".into(), |Bookmark { position, term, lease }| {
            let (lease, told) = (if lease.is_some() { "leased" } else { "free" }, cursor.told.get());
            format!("cursor: at {position}, term {}, {lease}, removals accepted: {told}\n", number(term))
        });
        for (name, consumer) in ('p'..).zip(&self.consumers) {
            writeln!(text, "{name}: {}", consumer.describe(number)).unwrap();
        }
        text
    }
}

/// A page has one entry, as in the model.
fn open<S: Store>(store: S) -> Plimsoll<S> {
    let options = Options::default().lease(LEASE).poll_interval(LEASE / 24).page_entries(1);
    Plimsoll::with_options(store, options).unwrap()
}

fn set(ids: impl Iterator<Item = Id>) -> String {
    format!("{:?}", ids.map(Id::get).collect::<BTreeSet<_>>())
}

/// Follows every path, each in a stream of its own, and returns the cases that they had.
async fn follow<S: CursorStore + Clone>(
    wrap: impl Fn(Sqlite) -> S,
    mutant: Option<Mutant>,
) -> Verdict<BTreeSet<String>> {
    let folder = tempfile::tempdir().unwrap();
    let file = Sqlite::options().open(folder.path().join("store.db")).await.unwrap();
    let store = wrap(file.clone());
    let other = open(store.clone()).writer("other", "w").await.unwrap();
    other.append_all(["2", "3", "4"]).await.unwrap();
    let mut cases = BTreeSet::new();
    for path in paths(mutant) {
        Lockstep::run(&file, &store, other.reader(), &path).await?;
        cases.extend(path.steps.into_iter().map(|step| step.case));
    }
    Ok(cases)
}

#[tokio::test]
async fn cursors_agree_with_the_model_after_every_step() {
    let cases = follow(|file| file, None).await.unwrap_or_else(|difference| panic!("{difference}"));
    assert_eq!(Vec::from_iter(cases), include_str!("cases.txt").lines().collect::<Vec<_>>());
}

#[tokio::test]
async fn a_store_with_a_planted_fault_is_noticed() {
    for (fault, words) in
        [(StoreFault::IgnoresTerms, " commits"), (StoreFault::TrimsPastCursors, "trim deletes")]
    {
        let difference = follow(|file| FaultyStore(file, fault), None).await.unwrap_err();
        assert!(difference.lines().next().unwrap().contains(words), "{difference}");
    }
}

#[tokio::test]
async fn a_model_with_another_rule_is_noticed() {
    for (mutant, words) in [
        (Mutant::NoLease, "reads the cursor"),
        (Mutant::FailWithoutRereading, "rereads the cursor"),
        (Mutant::ResetAcceptsNothing, "the cursor is reset"),
    ] {
        let difference = follow(|file| file, Some(mutant)).await.unwrap_err();
        assert!(difference.lines().next().unwrap().contains(words), "{difference}");
    }
}
