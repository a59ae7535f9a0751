//! A stream as a list in memory, and what a page of it must be. It has plain integers, and calls nothing of the stores'.

use plimsoll::Entry;

/// An ID's place is its distance from zero, in both directions.
#[derive(Default)]
pub struct Model {
    pub items: Vec<Item>,
    pub trimmed: i64,
}

pub struct Item {
    pub id: i64,
    pub writer: String,
    pub body: Body,
}

pub enum Body {
    Bytes(Vec<u8>),
    /// The room adds fields of its own, so only the content is known.
    Event(String),
}

impl Item {
    pub fn row(table: &str, id: i64, note: &str) -> Self {
        Self {
            id,
            writer: table.to_owned(),
            body: Body::Bytes(format!(r#"{{"id":{id},"note":"{note}"}}"#).into()),
        }
    }

    /// Of an event, only its content's.
    pub fn size(&self) -> usize {
        match &self.body {
            Body::Bytes(bytes) => bytes.len(),
            Body::Event(text) => text.len(),
        }
    }

    pub fn is_event(&self) -> bool {
        matches!(self.body, Body::Event(_))
    }

    pub fn check(&self, entry: &Entry) -> Result<(), String> {
        let has_the_data = match &self.body {
            Body::Bytes(bytes) => entry.data == *bytes,
            Body::Event(text) => {
                entry.json::<serde_json::Value>().is_ok_and(|event| event["content"] == **text)
            }
        };
        if entry.id.get() != self.id {
            Err(format!("it has entry {} in the place of {}", entry.id, self.id))
        } else if entry.writer.as_str() != self.writer {
            Err(format!("entry {} has the writer {}, and not {}", self.id, entry.writer, self.writer))
        } else if !has_the_data {
            Err(format!("entry {} has other data, of {} bytes", self.id, entry.data.len()))
        } else {
            Ok(())
        }
    }
}

impl Model {
    pub fn add(&mut self, items: impl IntoIterator<Item = Item>) {
        self.items.extend(items);
        self.items.sort_by_key(|item| item.id.abs());
    }

    /// Beyond `after`, up to and including `through`.
    pub fn between(&self, after: i64, through: i64) -> &[Item] {
        let count = |position: i64| self.items.iter().filter(|item| item.id.abs() <= position.abs()).count();
        &self.items[count(after)..count(through)]
    }

    /// A trim ends at an entry that is no event, and takes the events before that out of the stream. It counts the others.
    pub fn trim(&mut self, through: i64) -> u64 {
        let deleted: Vec<_> =
            self.between(0, through).iter().filter(|item| !item.is_event()).map(|it| it.id).collect();
        self.trimmed = deleted.last().copied().unwrap_or(self.trimmed);
        self.items.retain(|item| item.id.abs() > self.trimmed.abs());
        deleted.len() as u64
    }

    /// `entries` must be exactly those beyond `after`, up to and including `through`.
    pub fn check(&self, after: i64, through: i64, entries: &[Entry]) -> Result<(), String> {
        let items = self.between(after, through);
        items.iter().zip(entries).try_for_each(|(item, entry)| item.check(entry))?;
        if items.len() != entries.len() {
            return Err(format!(
                "it has {} entries as far as {through}, and not {}",
                entries.len(),
                items.len()
            ));
        }
        Ok(())
    }
}
