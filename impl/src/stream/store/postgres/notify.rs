//! Announcements by LISTEN/NOTIFY.
//!
//! A transaction that notifies takes a lock of the whole cluster while it commits. So no write ever does:
//! announcements go in statements of their own, which flush nothing and so hold that lock only briefly.

use std::sync::Arc;

use tokio_postgres::types::Type;

use super::address::{Address, Socket};
use super::schema::Schema;
use crate::BoxError;
use crate::stream::bus::remote::{Hub, Link};

pub struct Notify {
    address: Address,
    channel: Schema,
}

impl Notify {
    pub fn new(address: Address, channel: Schema) -> Self {
        Self { address, channel }
    }
}

impl Link for Notify {
    const NAME: &'static str = "notify";
    type Connected = [Socket; 2];

    async fn connect(&self, hub: Arc<Hub>) -> Result<[Socket; 2], BoxError> {
        let (sender, listener) = (self.address.connect(None).await?, self.address.connect(Some(hub)).await?);
        let backend = async |socket: &Socket| {
            socket.client.query_typed_one("SELECT pg_backend_pid()", &[]).await?.try_get::<_, i32>(0)
        };
        // If a busy pooler hides itself from this, the heartbeat finds it out.
        if backend(&sender).await? == backend(&listener).await? {
            return Err("a pooler shares its connections, so LISTEN cannot work; name the server itself in `listen_url`, or with --bus".into());
        }
        listener.client.batch_execute(&format!("LISTEN \"{}\"", self.channel.name())).await?;
        Ok([sender, listener])
    }

    async fn send(&self, [sender, _]: &mut [Socket; 2], messages: Vec<String>) -> Result<(), BoxError> {
        let notify = "SELECT pg_notify($1, unnest($2))";
        sender
            .client
            .execute_typed(notify, &[(&self.channel.name(), Type::TEXT), (&messages, Type::TEXT_ARRAY)])
            .await?;
        Ok(())
    }
}
