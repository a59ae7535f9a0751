//! The tasks that run beside a node. Each waits for one thing, so a slow store never delays the bus, and a
//! slow write never delays a poll.

use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use plimsoll_spec::stream::{Input, Millis, Node, Roster};
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::bus::Signal;
use super::driver::Driver;
use super::store::Store;
use crate::{Error, Result};

/// The tasks end when the set is dropped.
pub(super) fn start<S: Store>(driver: &Arc<Driver<S>>) -> JoinSet<()> {
    let (polled, latest) = watch::channel(None);
    let mut tasks = JoinSet::new();
    tasks.spawn(listen(driver.clone(), driver.options.bus.subscribe(&driver.stream)));
    tasks.spawn(announce(driver.clone()));
    tasks.spawn(poll(driver.clone(), polled));
    tasks.spawn(renew_and_evict(driver.clone(), latest));
    tasks
}

async fn listen<S: Store>(driver: Arc<Driver<S>>, mut signals: BoxStream<'static, Signal>) {
    while let Some(signal) = signals.next().await {
        match signal {
            Signal::Heard(own) if driver.node(Node::incarnation) == Some(own.incarnation) => {}
            Signal::Heard(announcement) => {
                if let Err(refusal) = driver.step(Input::Heard(announcement)) {
                    tracing::debug!(stream = %driver.stream, "dropped an announcement: {refusal}");
                }
            }
            Signal::Missed => driver.must_reread.notify_one(),
        }
    }
}

async fn announce<S: Store>(driver: Arc<Driver<S>>) {
    loop {
        driver.must_announce.notified().await;
        if let Some(announcement) = driver.announcement() {
            driver.options.bus.publish(&driver.stream, announcement).await;
        }
    }
}

async fn poll<S: Store>(driver: Arc<Driver<S>>, polled: watch::Sender<Option<(Roster, Millis)>>) {
    let mut trouble = Trouble::new("read the roster");
    while driver.upto.borrow().is_ok() {
        let started = tokio::time::Instant::now();
        if let Some(answer) = trouble.note(&driver, driver.read_roster().await) {
            polled.send_replace(Some(answer));
        }
        // A store that lags behind the bus would otherwise be asked again without a pause.
        tokio::time::sleep_until(started + driver.options.poll_interval / 20).await;
        _ = tokio::time::timeout(driver.options.poll_interval, driver.must_reread.notified()).await;
    }
}

async fn renew_and_evict<S: Store>(
    driver: Arc<Driver<S>>,
    mut latest: watch::Receiver<Option<(Roster, Millis)>>,
) {
    let mut trouble = Trouble::new("renew or evict a lease");
    while latest.changed().await.is_ok() {
        let changes = latest.borrow_and_update().as_ref().map(|(roster, now)| driver.upkeep(roster, *now));
        for change in changes.into_iter().flatten() {
            trouble.note(&driver, driver.change_roster(change).await);
            // A roster that was read meanwhile would ask for the same change again.
            latest.mark_unchanged();
        }
    }
}

/// Logs the first of a run of failures.
pub(super) struct Trouble {
    task: &'static str,
    failing: bool,
}

impl Trouble {
    pub fn new(task: &'static str) -> Self {
        Self { task, failing: false }
    }

    pub fn note<S, T>(&mut self, driver: &Driver<S>, result: Result<T>) -> Option<T> {
        let was_failing = std::mem::replace(&mut self.failing, result.is_err());
        match &result {
            Err(Error::Closed(_)) | Ok(_) => {}
            Err(_) if was_failing || driver.upto.borrow().is_err() => {}
            Err(error) => {
                let error: &(dyn std::error::Error + 'static) = error;
                tracing::warn!(stream = %driver.stream, error, "cannot {}; trying again", self.task);
            }
        }
        result.ok()
    }
}
