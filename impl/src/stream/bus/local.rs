//! Announcements between the nodes of one process.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::StreamExt;
use parking_lot::Mutex;
use plimsoll_spec::Name;
use tokio::sync::broadcast;

use super::{Announcement, BoxFuture, BoxStream, Bus, Signal};

/// A later announcement says all that an earlier one did, so a short backlog loses nothing for long.
const BACKLOG: usize = 64;

/// A bus within one process. Clones share their channels.
#[derive(Clone, Debug, Default)]
pub struct LocalBus {
    channels: Arc<Mutex<Channels>>,
}

type Channels = HashMap<Name, broadcast::Sender<Signal>>;

impl LocalBus {
    /// Says whether anyone here follows the stream.
    pub(super) fn deliver(&self, stream: &Name, announcement: Announcement) -> bool {
        self.channels
            .lock()
            .get(stream)
            .is_some_and(|channel| channel.send(Signal::Heard(announcement)).is_ok())
    }

    #[cfg(any(feature = "postgres", feature = "redis"))]
    pub(super) fn tell_all_they_missed(&self) {
        self.channels.lock().values().for_each(|channel| _ = channel.send(Signal::Missed));
    }
}

impl Bus for LocalBus {
    fn publish<'a>(&'a self, stream: &'a Name, announcement: Announcement) -> BoxFuture<'a, ()> {
        self.deliver(stream, announcement);
        Box::pin(async {})
    }

    fn subscribe(&self, stream: &Name) -> BoxStream<'static, Signal> {
        let mut channels = self.channels.lock();
        channels.retain(|_, channel| channel.receiver_count() > 0);
        let channel = channels.entry(stream.clone()).or_insert_with(|| broadcast::Sender::new(BACKLOG));
        let next = |mut receiver: broadcast::Receiver<_>| async {
            match receiver.recv().await {
                Ok(signal) => Some((signal, receiver)),
                Err(broadcast::error::RecvError::Lagged(_)) => Some((Signal::Missed, receiver)),
                Err(broadcast::error::RecvError::Closed) => None,
            }
        };
        futures_util::stream::unfold(channel.subscribe(), next).boxed()
    }
}
