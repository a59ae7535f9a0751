//! How announcements travel between nodes.
//!
//! A bus only makes a stream quick. It may lose, repeat and reorder, and nodes still advance by the store.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use futures_util::StreamExt;
pub use futures_util::future::BoxFuture;
pub use futures_util::stream::BoxStream;
use plimsoll_spec::Name;
pub use plimsoll_spec::stream::Announcement;
use tokio::sync::broadcast;

/// Carries announcements, as well as it can.
pub trait Bus: Send + Sync + 'static {
    /// Sends `announcement` to the subscribers of `stream`. A writer publishes one at a time and always
    /// its newest, so a slow bus carries fewer.
    fn publish<'a>(&'a self, stream: &'a Name, announcement: Announcement) -> BoxFuture<'a, ()>;

    /// What arrives for `stream` from now on.
    fn subscribe(&self, stream: &Name) -> BoxStream<'static, Signal>;
}

/// What a bus delivers.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Signal {
    /// A writer's announcement.
    Heard(Announcement),
    /// Some may have been missed, so the node should read the store now.
    Missed,
}

/// A bus within one process. Clones share their channels.
#[derive(Clone, Debug, Default)]
pub struct LocalBus {
    channels: Arc<Mutex<HashMap<Name, broadcast::Sender<Announcement>>>>,
}

/// A later announcement says all that an earlier one did, so a short backlog loses nothing for long.
const BACKLOG: usize = 64;

impl Bus for LocalBus {
    fn publish<'a>(&'a self, stream: &'a Name, announcement: Announcement) -> BoxFuture<'a, ()> {
        if let Some(channel) = self.channels.lock().unwrap_or_else(PoisonError::into_inner).get(stream) {
            _ = channel.send(announcement);
        }
        Box::pin(async {})
    }

    fn subscribe(&self, stream: &Name) -> BoxStream<'static, Signal> {
        let mut channels = self.channels.lock().unwrap_or_else(PoisonError::into_inner);
        channels.retain(|_, channel| channel.receiver_count() > 0);
        let channel = channels.entry(stream.clone()).or_insert_with(|| broadcast::Sender::new(BACKLOG));
        let next = |mut receiver: broadcast::Receiver<_>| async {
            match receiver.recv().await {
                Ok(announcement) => Some((Signal::Heard(announcement), receiver)),
                Err(broadcast::error::RecvError::Lagged(_)) => Some((Signal::Missed, receiver)),
                Err(broadcast::error::RecvError::Closed) => None,
            }
        };
        futures_util::stream::unfold(channel.subscribe(), next).boxed()
    }
}
