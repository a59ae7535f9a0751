//! What `watch` serves to Prometheus.

use std::fmt::Write;
use std::net::SocketAddr;

use anyhow::{Context, Result};
use plimsoll_synapse::replication::{Standing, Subscription};
use tokio::net::TcpListener;
use tokio::sync::watch::Receiver;

/// The values of one stream, each perhaps of one writer.
type Samples<'a> = Vec<(Option<&'a String>, String)>;

#[derive(Clone, Default)]
pub struct Snapshot {
    pub standings: Vec<Standing>,
    pub losses: u64,
    pub is_connected: bool,
}

/// Serves `/metrics` in the background, and returns where.
pub async fn serve(address: SocketAddr, latest: Receiver<Snapshot>) -> Result<SocketAddr> {
    let listener = TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
    let page =
        move || std::future::ready(([("content-type", "text/plain; version=0.0.4")], latest.borrow().page()));
    let address = listener.local_addr()?;
    tokio::spawn(
        axum::serve(listener, axum::Router::new().route("/metrics", axum::routing::get(page))).into_future(),
    );
    Ok(address)
}

impl Snapshot {
    fn page(&self) -> String {
        let (mut page, now) = (String::new(), Subscription::now());
        let mut family = |name: &str, kind: &str, help: &str, samples: Vec<(String, String)>| {
            _ = writeln!(
                page,
                "# HELP plimsoll_synapse_{name} {help}\n# TYPE plimsoll_synapse_{name} {kind}"
            );
            samples
                .iter()
                .for_each(|(labels, value)| _ = writeln!(page, "plimsoll_synapse_{name}{labels} {value}"));
        };
        let each = |samples: &dyn Fn(&Standing) -> Samples| {
            let labelled = |standing: &Standing| -> Vec<_> {
                samples(standing)
                    .into_iter()
                    .map(|(writer, value)| (labels(standing.stream, writer), value))
                    .collect()
            };
            self.standings.iter().flat_map(labelled).collect()
        };
        family(
            "connected",
            "gauge",
            "Whether Redis is heard.",
            vec![(String::new(), u8::from(self.is_connected).to_string())],
        );
        family(
            "losses_total",
            "counter",
            "Rows announced behind the position.",
            vec![(String::new(), self.losses.to_string())],
        );
        family("upto", "gauge", "Persisted upto.", each(&|standing| vec![(None, standing.upto.to_string())]));
        family(
            "lag",
            "gauge",
            "The highest position less persisted upto.",
            each(&|standing| vec![(None, standing.lag.to_string())]),
        );
        let positions = each(&|standing| {
            standing
                .writers
                .iter()
                .filter_map(|(writer, at)| Some((Some(writer), (*at)?.to_string())))
                .collect()
        });
        family("position", "gauge", "A writer's position.", positions);
        let blocking = each(&|standing| {
            let since =
                |writer| standing.blocker.as_ref().filter(|blocker| blocker.writer == writer)?.since_ms;
            let seconds = |writer: &String| {
                since(writer.clone()).map_or(0.0, |since| now.saturating_sub(since) as f64 / 1000.0)
            };
            standing.writers.keys().map(|writer| (Some(writer), seconds(writer).to_string())).collect()
        });
        family("blocking_seconds", "gauge", "For how long a writer has stalled its stream.", blocking);
        page
    }
}

fn labels(stream: &str, writer: Option<&String>) -> String {
    let escaped = |writer: &String| {
        format!(",writer=\"{}\"", writer.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
    };
    format!("{{stream=\"{stream}\"{}}}", writer.map(escaped).unwrap_or_default())
}
