//! From a URL to a connection. No error here repeats any part of the URL, since it may hold a password.

use std::future::poll_fn;
use std::sync::Arc;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use tokio::task::JoinSet;
use tokio_postgres::config::TargetSessionAttrs;
use tokio_postgres::{AsyncMessage, Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::tls::Tls;
use crate::error::with_causes;
use crate::stream::bus::remote::Hub;
use crate::{Error, Result};

#[derive(Clone)]
pub struct Address {
    config: Arc<Config>,
    tls: MakeRustlsConnect,
}

/// Dropping it closes the socket, even while an answer is awaited.
pub struct Socket {
    pub client: Client,
    _task: JoinSet<()>,
}

/// A plain connection, for SQL of your own. Its URL is read as a store's is, with the same TLS and `PGPASSWORD`.
pub async fn connect_client(url: &str) -> Result<Client> {
    let address = Address::load(url).await?;
    let connected = tokio::time::timeout(Duration::from_secs(30), address.connect(None)).await;
    let Socket { client, _task: mut task } = connected.map_err(|late| Error::Unreachable(late.into()))??;
    // The task ends when the client is dropped.
    task.detach_all();
    Ok(client)
}

impl Address {
    fn parse(url: &str) -> Result<Self> {
        let invalid = |problem: &str| Error::Invalid(format!("the PostgreSQL URL {problem}"));
        if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
            return Err(invalid("must start with postgres://"));
        }
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        // The rest of such a password would be taken for a host or a parameter, and so be looked up or shown.
        let unescaped =
            || invalid("has a special character in its user or password; write @ as %40 and ? as %3F");
        if base.matches('@').count() > 1 {
            return Err(unescaped());
        }
        let (mut tls, mut others) = (Tls::default(), Vec::new());
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
            if !tls.set(key, &percent_decode_str(value).decode_utf8_lossy()) {
                others.push(pair.replace('@', "%40"));
            }
        }
        let mut config = match format!("{base}?{}", others.join("&")).parse::<Config>() {
            Ok(config) => config,
            Err(_) if query.contains('@') => return Err(unescaped()),
            Err(error) => return Err(invalid(&format!("is an {}", with_causes(&error)))),
        };

        if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
            return Err(invalid("names no host"));
        }
        if config.get_hosts().len() > 1 && config.get_target_session_attrs() == TargetSessionAttrs::Any {
            config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        }
        if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
            config.password(password);
        }
        if config.get_application_name().is_none() {
            config.application_name("plimsoll");
        }
        if config.get_connect_timeout().is_none() {
            config.connect_timeout(Duration::from_secs(3));
        }
        config.ssl_mode(tls.mode()?);
        Ok(Self { config: Arc::new(config), tls: tls.connector()? })
    }

    /// Certificates are read from files, so this leaves the runtime.
    pub async fn load(url: &str) -> Result<Self> {
        let url = url.to_owned();
        tokio::task::spawn_blocking(move || Self::parse(&url)).await.map_err(Error::store)?
    }

    /// Notifications go to `hub`.
    pub async fn connect(&self, hub: Option<Arc<Hub>>) -> Result<Socket> {
        let connected = self.config.connect(self.tls.clone()).await;
        let (client, mut connection) = connected.map_err(|error| {
            let wants_password =
                self.config.get_password().is_none() && with_causes(&error).contains("password missing");
            if wants_password {
                Error::Rejected("it wants a password, in the URL or in PGPASSWORD".into())
            } else {
                super::errors::of_login(error)
            }
        })?;
        let mut task = JoinSet::new();
        task.spawn(async move {
            while let Some(Ok(message)) = poll_fn(|context| connection.poll_message(context)).await {
                if let (AsyncMessage::Notification(notification), Some(hub)) = (message, &hub) {
                    hub.receive(notification.payload().as_bytes());
                }
            }
            hub.inspect(|hub| hub.hang_up());
        });
        Ok(Socket { client, _task: task })
    }
}
