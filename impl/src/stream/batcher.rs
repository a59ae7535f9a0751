//! Lets concurrent callers share one statement. A lone call goes at once, and those that come while a batch
//! is under way make the next.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures_util::future::BoxFuture;
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use crate::{Error, Result};

const LARGEST_BATCH: usize = 4096;

pub(super) struct Batcher<I, O>(Arc<Shared<I, O>>);

struct Shared<I, O> {
    queue: Mutex<Queue<I, O>>,
    run: Box<dyn Fn(Vec<I>) -> BoxFuture<'static, Result<Vec<O>>> + Send + Sync>,
    runtime: Handle,
}

struct Queue<I, O> {
    calls: Vec<(I, oneshot::Sender<Result<O>>)>,
    is_running: bool,
}

impl<I: Send + 'static, O: Send + 'static> Batcher<I, O> {
    /// `run` gives one output for each input, in their order.
    pub fn new<F>(run: impl Fn(Vec<I>) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Vec<O>>> + Send + 'static,
    {
        Self(Arc::new(Shared {
            queue: Mutex::new(Queue { calls: Vec::new(), is_running: false }),
            run: Box::new(move |inputs| Box::pin(run(inputs))),
            runtime: Handle::current(),
        }))
    }

    /// The batch that answers a call begins after the call.
    pub async fn call(&self, input: I) -> Result<O> {
        let (reply, answer) = oneshot::channel();
        let was_running = {
            let mut queue = self.0.queue();
            queue.calls.push((input, reply));
            std::mem::replace(&mut queue.is_running, true)
        };
        if !was_running {
            self.0.runtime.spawn(self.0.clone().drain());
        }
        answer.await.unwrap_or(Err(Error::Closed("runtime")))
    }
}

impl<I, O> Shared<I, O> {
    async fn drain(self: Arc<Self>) {
        while let Some((inputs, replies)) = self.next_batch() {
            match (self.run)(inputs).await {
                Ok(outputs) => {
                    replies.into_iter().zip(outputs).for_each(|(reply, output)| _ = reply.send(Ok(output)))
                }
                Err(error) => replies.into_iter().for_each(|reply| _ = reply.send(Err(error.copy()))),
            }
        }
    }

    fn next_batch(&self) -> Option<(Vec<I>, Vec<oneshot::Sender<Result<O>>>)> {
        let mut queue = self.queue();
        let count = queue.calls.len().min(LARGEST_BATCH);
        queue.is_running = count > 0;
        (count > 0).then(|| queue.calls.drain(..count).unzip())
    }

    fn queue(&self) -> MutexGuard<'_, Queue<I, O>> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
