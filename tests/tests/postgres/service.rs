//! The examples: the service on two nodes, and the outbox.

#[path = "../../../impl/examples/outbox.rs"]
#[expect(dead_code, reason = "its `main`")]
mod outbox;

use std::sync::{Arc, Mutex};

use orders::Service;
use serde_json::{Value, json};

use super::*;

#[tokio::test(flavor = "multi_thread")]
#[cfg_attr(not(has_postgres), ignore = "needs PostgreSQL")]
async fn an_order_placed_on_one_node_shows_at_once_on_the_other_and_is_mailed() {
    let (server, mailed) = (PostgresServer::start(), Arc::new(Mutex::new(Vec::new())));
    let start = async |name| {
        let (service, mailed) = (Service::start(&server.url(), name).await.unwrap(), mailed.clone());
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(axum::serve(listener, service.routes()).into_future());
        let consume =
            async move { service.consume(|placed| mailed.lock().unwrap().push(placed.order_id)).await };
        (format!("http://{address}"), tokio::spawn(consume))
    };
    let nodes: [_; 2] = tokio::join!(start("a"), start("b")).into();
    let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
    let get =
        |url: String| agent.get(url).call().map(|mut answer| answer.body_mut().read_json::<Value>().unwrap());

    for count in 1..=20 {
        let (here, there) = (&nodes[count % 2].0, &nodes[(count + 1) % 2].0);
        let mut placed = agent.post(format!("{here}/orders")).send_json(json!({"item": "anchor"})).unwrap();
        let placed: Value = placed.body_mut().read_json().unwrap();
        assert_eq!(
            get(format!("{there}/sales?token={}", placed["token"].as_str().unwrap())).unwrap(),
            json!({"anchor": count})
        );
        if count == 10 {
            eventually(async || server.sql("SELECT min(position) FROM plimsoll.cursors") == "10").await;
            nodes[0].1.abort();
        }
    }
    eventually(async || mailed.lock().unwrap().len() >= 20).await;
    assert_eq!(*mailed.lock().unwrap(), Vec::from_iter(1..=20));
    let too_long = agent.post(format!("{}/orders", nodes[1].0)).send_json(json!({"item": "x".repeat(201)}));
    assert!(matches!(too_long, Err(ureq::Error::StatusCode(400))));
    assert!(matches!(get(format!("{}/sales?token=p1_9f_56", nodes[1].0)), Err(ureq::Error::StatusCode(400))));
}

#[tokio::test]
#[cfg_attr(not(has_postgres), ignore = "needs PostgreSQL")]
async fn the_outbox_example_confirms_each_order_once_over_two_runs() {
    let (server, confirmed) = (PostgresServer::start(), Mutex::new(Vec::new()));
    for _ in 0..2 {
        outbox::order_and_relay(&server.url(), |order| confirmed.lock().unwrap().push(order)).await.unwrap();
    }
    let mut confirmed = confirmed.into_inner().unwrap();
    confirmed.sort_unstable();
    assert_eq!(confirmed, Vec::from_iter(1..=8));
}
