//! A bounded queue for each room that has sends, and a task that works through it.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::mpsc;

use super::sequencer::{Job, Sequencer};
use super::tables::RoomTables;

/// The most sends in one commit.
const BATCH: usize = 256;
/// A queue that has been empty for this long is dropped. The room's state stays in the cache.
const IDLE: Duration = Duration::from_millis(200);

#[derive(Clone)]
pub struct Queues {
    senders: Arc<Mutex<HashMap<i64, mpsc::Sender<Job>>>>,
    pub sequencer: Arc<Sequencer>,
    runtime: Handle,
}

impl Queues {
    pub fn new(sequencer: Sequencer) -> Self {
        Self { senders: Arc::default(), sequencer: Arc::new(sequencer), runtime: Handle::current() }
    }

    pub fn of(&self, room: &RoomTables) -> mpsc::Sender<Job> {
        let mut senders = self.senders.lock();
        if let Some(sender) = senders.get(&room.key).filter(|sender| !sender.is_closed()) {
            return sender.clone();
        }
        let (sender, queue) = mpsc::channel(self.sequencer.settings.queue);
        self.runtime.spawn(self.clone().work(room.clone(), queue));
        senders.insert(room.key, sender.clone());
        sender
    }

    async fn work(self, room: RoomTables, mut queue: mpsc::Receiver<Job>) {
        let mut jobs = VecDeque::new();
        loop {
            if jobs.is_empty() {
                jobs.extend(tokio::time::timeout(IDLE, queue.recv()).await.ok().flatten());
            }
            jobs.extend(std::iter::from_fn(|| queue.try_recv().ok()).take(BATCH - jobs.len()));
            if !jobs.is_empty() {
                self.sequencer.run(&room, &mut jobs).await;
                // Callers that come straight back then join the next commit, and not the one after.
                tokio::task::yield_now().await;
                continue;
            }
            let mut senders = self.senders.lock();
            if queue.sender_strong_count() == 1 && queue.is_empty() {
                return drop(senders.remove(&room.key));
            }
        }
    }
}
