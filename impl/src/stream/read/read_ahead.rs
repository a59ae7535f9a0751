//! While a subscriber is far behind, the store finds the next pages as the consumer works through this one.

use std::collections::VecDeque;

use plimsoll_spec::stream::{Node, Page, Position, Told};
use tokio::task::JoinSet;

use super::reader::PAGE_BYTES;
use crate::store::Store;
use crate::{Batch, Error, Reader, Result};

const PAGES_AHEAD: usize = 3;

pub(crate) struct ReadAhead<S> {
    reader: Reader<S>,
    /// Each begins where the one before it ends. Dropping a set ends its one task.
    pages: VecDeque<(Page, JoinSet<Result<Option<Batch>>>)>,
    /// `None` before the first page.
    told: Option<Told>,
}

impl<S: Store> ReadAhead<S> {
    pub fn new(reader: Reader<S>) -> Self {
        Self { reader, pages: VecDeque::new(), told: None }
    }

    pub async fn next_batch(&mut self, after: Position) -> Result<Batch> {
        // The last page failed, or was cut short.
        if self.pages.front().is_some_and(|(page, _)| page.after != after) {
            self.pages.clear();
        }
        let fetched = match self.pages.pop_front() {
            Some((_, mut task)) => task.join_next().await.transpose().map_err(Error::store)?.transpose()?,
            None => None,
        };
        let batch = match fetched.flatten() {
            Some(batch) => batch,
            None => self.reader.next_page(after).await?,
        };
        self.reader.tell(&mut self.told, &batch)?;
        self.plan_beyond(&batch)?;
        Ok(batch)
    }

    /// Where a page will end is not known before it has come. So each gets as many IDs as are likely to fit.
    fn plan_beyond(&mut self, batch: &Batch) -> Result<()> {
        let (driver, count) = (&self.reader.driver, batch.entries.len());
        let bytes: usize = batch.entries.iter().map(|entry| entry.data.len()).sum();
        let width = (PAGE_BYTES * 3 / 4 * count / bytes.max(1)).clamp(1, driver.options.page_entries);
        if count * 2 < width.max(2) {
            return Ok(());
        }
        let (upto, direction) = (driver.last_shown(), driver.node(Node::direction));
        while self.pages.len() < PAGES_AHEAD {
            let after = self.pages.back().map_or(batch.position, |(page, _)| page.through);
            let rest = self.reader.scan(after)?.plan(upto);
            let Some([page, _]) = rest.and_then(|rest| rest.split(direction, width.try_into().ok()?)) else {
                break;
            };
            let (reader, mut task) = (self.reader.clone(), JoinSet::new());
            task.spawn_on(async move { reader.fetch(page.after, page.through, true).await }, &driver.runtime);
            self.pages.push_back((page, task));
        }
        Ok(())
    }
}
