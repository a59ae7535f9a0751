//! One holder's time with a cursor: taking it, renewing its lease, and losing it or letting go.

use std::sync::{Arc, Weak};

use plimsoll_spec::Name;
use plimsoll_spec::stream::{Bookmark, Lease, Move, Position, Scan, Term};
use tokio::sync::watch;

use crate::ambient::random_number;
use crate::store::CursorStore;
use crate::stream::node::metrics;
use crate::stream::node::upkeep::Trouble;
use crate::{Error, Reader, Result};

pub struct Tenure<S: CursorStore> {
    pub reader: Reader<S>,
    pub name: Name,
    pub term: Term,
    acknowledged: watch::Sender<Scan>,
    has_ended: watch::Sender<bool>,
}

impl<S: CursorStore> Tenure<S> {
    pub async fn claim(reader: Reader<S>, name: Name) -> Result<Arc<Self>> {
        let (term, driver) = (Term::new(random_number()?), reader.driver.clone());
        let position = loop {
            let state = driver.store.cursor(&driver.stream, &name).await?;
            let lease = Lease { renewed: state.now, length: driver.options.lease.into() };
            let claimed = Bookmark::claim(state.bookmark, state.trimmed, term, lease)
                .map_err(|remaining| Error::CursorHeld { name: name.clone(), remaining })?;
            reader.check_issued(claimed.position).await?;
            if driver.store.replace_cursor(&driver.stream, &name, state.bookmark, Some(claimed)).await? {
                break claimed.position;
            }
        };
        let (acknowledged, has_ended) =
            (watch::Sender::new(Scan::after(position)), watch::Sender::new(false));
        let this = Arc::new(Self { reader, name, term, acknowledged, has_ended });
        driver.runtime.spawn(keep_renewing(Arc::downgrade(&this), driver.options.lease / 3));
        Ok(this)
    }

    pub fn position(&self) -> Position {
        self.acknowledged.borrow().position()
    }

    /// Takes in that a move to `position` has committed.
    pub fn note(&self, position: Position) {
        self.acknowledged.send_modify(|scan| scan.pass(position));
    }

    /// Where the store says that the cursor stands.
    pub async fn reread(&self) -> Result<Position> {
        let driver = &self.reader.driver;
        let stored = driver.store.cursor(&driver.stream, &self.name).await?.bookmark;
        let stored = stored.filter(|stored| stored.term == self.term).ok_or_else(|| self.end())?;
        self.note(stored.position);
        Ok(stored.position)
    }

    pub async fn pass(&self, position: Position) -> Result<()> {
        let (driver, mut from) = (&self.reader.driver, self.position());
        while !*self.has_ended.borrow() {
            let Some(step) = Move::forward(self.term, from, position) else { return Ok(()) };
            if driver.store.move_cursor(&driver.stream, &self.name, step).await? {
                self.note(position);
                return Ok(());
            }
            from = self.reread().await?;
        }
        Err(self.end())
    }

    /// Runs `work`, unless the cursor is lost first.
    pub async fn while_held<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let mut has_ended = self.has_ended.subscribe();
        tokio::select! {
            biased;
            _ = async { has_ended.wait_for(|&has_ended| has_ended).await.map(drop) } => Err(self.end()),
            result = work => result,
        }
    }

    pub async fn release(&self) -> Result<()> {
        let driver = &self.reader.driver;
        self.end();
        driver.store.renew_cursor(&driver.stream, &self.name, self.term, false).await.map(drop)
    }

    /// Tells everyone who waits that the cursor is no longer ours.
    pub fn end(&self) -> Error {
        self.has_ended.send_replace(true);
        Error::CursorLost(self.name.clone())
    }
}

impl<S: CursorStore> Drop for Tenure<S> {
    fn drop(&mut self) {
        if !*self.has_ended.borrow() {
            let (driver, name, term) = (self.reader.driver.clone(), self.name.clone(), self.term);
            let release =
                async move { _ = driver.store.renew_cursor(&driver.stream, &name, term, false).await };
            self.reader.driver.runtime.spawn(release);
        }
    }
}

async fn keep_renewing<S: CursorStore>(tenure: Weak<Tenure<S>>, interval: std::time::Duration) {
    let (mut trouble, mut pause) = (Trouble::new("renew the lease of a cursor"), interval);
    loop {
        tokio::time::sleep(pause).await;
        let Some(this) = tenure.upgrade().filter(|this| !*this.has_ended.borrow()) else { return };
        let driver = &this.reader.driver;
        metrics::show_cursor(&driver.stream, &this.name, this.position(), this.reader.upto());
        match trouble
            .note(driver, driver.store.renew_cursor(&driver.stream, &this.name, this.term, true).await)
        {
            Some(true) => pause = interval,
            Some(false) => return drop(this.end()),
            None => pause = interval / 10,
        }
    }
}
