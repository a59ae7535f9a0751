//! The twin of one holder: a process that uses a real `Cursor`.
//!
//! It is told only the words of a move. What becomes of it is up to the library: it stands by after `CursorHeld` or
//! `CursorLost`, and fails after `Trimmed`.

use std::fmt::Debug;

use plimsoll::store::{Bookmark, CursorStore, Term};
use plimsoll::{Batch, Cursor, Error, Id, Position, Reader, Refusal, Start};

use super::gated::{Call, Gated, Halt, Reached};
use super::{CURSOR, Verdict, set};

pub struct Consumer<S: CursorStore> {
    pub reader: Reader<Gated<S>>,
    store: Gated<S>,
    state: State<S>,
}

enum State<S: CursorStore> {
    StandingBy,
    Replacing(Call<Cursor<Gated<S>>>, Bookmark),
    Holding(Box<Tenure<S>>, Stage),
    Failed,
}

struct Tenure<S: CursorStore> {
    cursor: Cursor<Gated<S>>,
    term: Term,
    /// A call of `next_batch`. It begins by reading the cursor, and the reply waits until the model reads a page.
    reading: Call<Batch>,
    /// Another, which has read the cursor before a commit that its holder does not learn of.
    early: Option<Call<Batch>>,
}

enum Stage {
    Idle,
    Fetched(Vec<Id>),
    Working(Batch),
    /// `next_batch` itself acknowledges a page without entries.
    Passing(Position),
    MixedUp(Batch),
    Doubting,
}

impl<S: CursorStore + Clone> Consumer<S> {
    pub fn new(reader: Reader<Gated<S>>, store: Gated<S>) -> Self {
        Self { reader, store, state: State::StandingBy }
    }

    /// Makes one of the model's moves. `stranger` reads another stream.
    pub async fn step(&mut self, words: &str, stranger: &Reader<S>) -> Verdict {
        self.state = match (std::mem::replace(&mut self.state, State::Failed), words) {
            (State::StandingBy, "reads the cursor" | "wants a cursor at the beginning") => {
                self.look(Start::Beginning).await?
            }
            (State::StandingBy, "wants a cursor at the oldest entry") => self.look(Start::Oldest).await?,
            (State::StandingBy, "wants a cursor after 2") => {
                self.look(Start::After(Position::new(2))).await?
            }
            (State::StandingBy, "wants a cursor at the end") => self.look(Start::End).await?,
            (State::Replacing(mut call, new), "claims it" | "stores the start") => match call.next().await {
                Reached::End(Ok(cursor)) => self.hold(cursor, new.term).await,
                // It begins again.
                Reached::Halt(Halt::Look) => State::StandingBy,
                other => return unexpected(other),
            },
            (State::Holding(tenure, Stage::Idle), "lets go") => {
                tenure.cursor.release().await.unwrap();
                State::StandingBy
            }
            (State::Holding(tenure, Stage::Idle), "is handed another stream's batch") => {
                let (after, upto) = (tenure.cursor.position(), self.reader.upto());
                let mut batch = stranger.read(after).await.unwrap();
                (batch.entries, batch.position) = (Vec::new(), upto);
                State::Holding(tenure, Stage::MixedUp(batch))
            }
            (State::Holding(tenure, stage), "commits") => self.commit(tenure, stage).await?,
            (State::Holding(tenure, stage), "commits, and does not learn of it") => {
                self.commit_unheard(tenure, stage).await?
            }
            (State::Holding(tenure, stage), _) => self.read(tenure, stage, words).await?,
            _ => return Err(format!("the test has no move `{words}`")),
        };
        Ok(())
    }

    /// In the model's words.
    pub fn describe(&self, number: impl Fn(Term) -> usize) -> String {
        let (tenure, stage) = match &self.state {
            State::StandingBy => return "stands by".into(),
            State::Failed => return "has failed for missing entries".into(),
            State::Replacing(_, new) => {
                return format!("wants the cursor at {} in term {}", new.position, number(new.term));
            }
            State::Holding(tenure, stage) => (tenure, stage),
        };
        let stage = match stage {
            Stage::Idle => String::new(),
            Stage::Fetched(ids) => format!(", has fetched {}", set(ids.iter().copied())),
            Stage::Working(batch) | Stage::MixedUp(batch) => {
                format!(
                    ", works on {} to reach {}",
                    set(batch.entries.iter().map(|it| it.id)),
                    batch.position
                )
            }
            Stage::Passing(position) => format!(", works on {{}} to reach {position}"),
            Stage::Doubting => ", finds entries gone".into(),
        };
        format!("at {} in term {}{stage}", tenure.cursor.position(), number(tenure.term))
    }

    async fn look(&self, start: Start) -> Verdict<State<S>> {
        let reader = self.reader.clone();
        let mut call = self.store.call(async move { reader.try_cursor_from(CURSOR, start).await });
        match call.until(|halt| matches!(halt, Halt::Replace(_))).await {
            Reached::Halt(Halt::Replace(Some(new))) => Ok(State::Replacing(call, new)),
            Reached::End(Err(Error::CursorHeld { .. })) => Ok(State::StandingBy),
            Reached::End(Err(Error::Refused(Refusal::Trimmed { .. }))) => Ok(State::Failed),
            other => unexpected(other),
        }
    }

    async fn hold(&self, cursor: Cursor<Gated<S>>, term: Term) -> State<S> {
        let (reading, early) = (self.begin_reading(&cursor).await, Some(self.begin_reading(&cursor).await));
        State::Holding(Box::new(Tenure { cursor, term, reading, early }), Stage::Idle)
    }

    async fn begin_reading(&self, cursor: &Cursor<Gated<S>>) -> Call<Batch> {
        let cursor = cursor.clone();
        let mut call = self.store.call(async move { cursor.next_batch().await });
        call.until(|halt| matches!(halt, Halt::Reply)).await;
        call
    }

    async fn read(&self, mut tenure: Box<Tenure<S>>, stage: Stage, words: &str) -> Verdict<State<S>> {
        let reached = tenure.reading.until(|halt| !matches!(halt, Halt::Reply | Halt::Rows)).await;
        let stage = match (stage, words, reached) {
            (Stage::Idle, "reads a page", Reached::Halt(Halt::Gone(ids))) => Stage::Fetched(ids),
            (Stage::Fetched(_), "reads what is gone", reached) => match reached {
                Reached::End(Ok(batch)) => Stage::Working(batch),
                Reached::Halt(Halt::Move(step)) => Stage::Passing(step.to),
                Reached::Halt(Halt::Look) => Stage::Doubting,
                other => return unexpected(other),
            },
            (Stage::Doubting, "rereads the cursor", reached) => {
                return match reached {
                    Reached::Halt(Halt::Look) => Ok(self.hold(tenure.cursor, tenure.term).await),
                    Reached::End(Err(Error::CursorLost(_))) => Ok(State::StandingBy),
                    Reached::End(Err(Error::Refused(Refusal::Trimmed { .. }))) => {
                        tenure.cursor.release().await.unwrap();
                        Ok(State::Failed)
                    }
                    other => unexpected(other),
                };
            }
            (_, _, other) => return unexpected(other),
        };
        Ok(State::Holding(tenure, stage))
    }

    /// One move, and a look at the cursor if that is refused.
    async fn commit(&self, mut tenure: Box<Tenure<S>>, stage: Stage) -> Verdict<State<S>> {
        let goes_on = |halt: &Halt| matches!(halt, Halt::Move(_) | Halt::Rows);
        let reached = match stage {
            Stage::Working(batch) => self.begin_ack(&tenure, batch).await?.until(goes_on).await,
            Stage::MixedUp(batch) => {
                self.require_refusal(&tenure, batch).await?;
                ending(self.begin_reading(&tenure.cursor).await.next().await)
            }
            // Once it has passed, it would wait for the next entry. So it is left there.
            Stage::Passing(to) => {
                let cursor = &tenure.cursor;
                ending(tenure.reading.until(|halt| goes_on(halt) || cursor.position() >= to).await)
            }
            _ => return Err("it has nothing to commit".into()),
        };
        match reached {
            Reached::Halt(_) | Reached::End(Ok(())) => Ok(self.hold(tenure.cursor, tenure.term).await),
            Reached::End(Err(Error::CursorLost(_))) => Ok(State::StandingBy),
            other @ Reached::End(_) => unexpected(other),
        }
    }

    async fn commit_unheard(&self, mut tenure: Box<Tenure<S>>, stage: Stage) -> Verdict<State<S>> {
        let early = tenure.early.take().ok_or("the test can lose only one reply in a row")?;
        let reading = std::mem::replace(&mut tenure.reading, early);
        self.store.1.lock().unwrap().loses_reply = !matches!(stage, Stage::MixedUp(_));
        let result = match stage {
            Stage::MixedUp(batch) => {
                return self
                    .require_refusal(&tenure, batch)
                    .await
                    .map(|()| State::Holding(tenure, Stage::Idle));
            }
            Stage::Working(batch) => self.begin_ack(&tenure, batch).await?.finish().await,
            _ => reading.finish().await.map(drop),
        };
        match result {
            Err(error) if !error.is_lasting() => Ok(State::Holding(tenure, Stage::Idle)),
            other => unexpected(other),
        }
    }

    async fn begin_ack(&self, tenure: &Tenure<S>, batch: Batch) -> Verdict<Call<()>> {
        let mut call = self.ack(tenure, batch);
        match call.next().await {
            Reached::Halt(Halt::Move(_)) => Ok(call),
            other => unexpected(other),
        }
    }

    async fn require_refusal(&self, tenure: &Tenure<S>, batch: Batch) -> Verdict {
        match self.ack(tenure, batch).finish().await {
            Err(Error::Invalid(_)) => Ok(()),
            other => unexpected(other),
        }
    }

    fn ack(&self, tenure: &Tenure<S>, batch: Batch) -> Call<()> {
        let cursor = tenure.cursor.clone();
        self.store.call(async move { cursor.ack(&batch).await })
    }
}

fn ending(reached: Reached<Batch>) -> Reached<()> {
    match reached {
        Reached::Halt(halt) => Reached::Halt(halt),
        Reached::End(result) => Reached::End(result.map(drop)),
    }
}

pub fn unexpected<T>(what: impl Debug) -> Verdict<T> {
    Err(format!("the library comes to {what:?}"))
}
