//! Sends into one room, and a fork's resolution, in a small room and a large one.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use plimsoll::room::{Draft, Event, Room, Rooms};
use serde_json::json;

use super::{fill, membership, message, open, user};
use crate::rounds::Sample;
use crate::{Bench, load};

const MEMBERS: usize = 20_000;

pub async fn compare(bench: &Bench) -> Result<()> {
    let (url, folder) = (bench.server.url(), tempfile::tempdir()?);
    let (rooms, file) = (open(&url).await?, plimsoll::open(folder.path().join("db")).await?);
    let on_sqlite =
        Rooms::open_with_resolver(&file, "rooms", Default::default(), plimsoll::room::Matrix).await?;
    let (small, large) =
        (with_members(&rooms, "small", 500, 1).await?, with_members(&rooms, "large", MEMBERS, 5).await?);
    let contenders = [("500 members", ("small", 500)), ("20,000 members", ("large", MEMBERS))];
    let title = "Receiving a fork of ten events, with nothing in memory";
    bench
        .rounds
        .compare(title, "Milliseconds", &contenders, async |&(name, _)| {
            fork(open(&url).await?.get(name).await?).await
        })
        .await?;

    let contenders = [
        ("500 members", (small, 500)),
        ("20,000 members", (large, MEMBERS)),
        ("500 members, on SQLite", (with_members(&on_sqlite, "small", 500, 1).await?, 500)),
        ("20,000 members, on SQLite", (with_members(&on_sqlite, "large", MEMBERS, 1).await?, MEMBERS)),
    ];
    let kinds = [
        ("Messages", message as fn(usize) -> Draft),
        ("Changes of membership", |user| membership(user, "join")),
    ];
    for (what, draft) in kinds {
        let turn = async |(room, members): &(Room, usize)| {
            let writing = load::run(
                vec![(room.clone(), *members); 64],
                bench.turn,
                |(room, members), tally| async move {
                    let next = || {
                        draft(rand::random_range(1..members)).transaction(&rand::random::<u64>().to_string())
                    };
                    while room.send(next()).await.map(|_| tally.count())? {}
                    Ok(())
                },
            );
            Ok(writing.await?.0.into())
        };
        bench
            .rounds
            .compare(&format!("{what} into one room, from 64 tasks"), "Sends a second", &contenders, turn)
            .await?;
    }
    Ok(())
}

/// Each member joins, leaves, joins and so on, `rounds` times in all.
async fn with_members(rooms: &Rooms, name: &str, members: usize, rounds: usize) -> Result<Room> {
    let (room, admin) = (rooms.get_or_create(name).await?, user(0));
    for draft in [
        Draft::state(&admin, "m.room.create", "", json!({"room_version": "12"})),
        membership(0, "join"),
        Draft::state(&admin, "m.room.power_levels", "", json!({})),
        Draft::state(&admin, "m.room.join_rules", "", json!({"join_rule": "public"})),
    ] {
        room.send(draft).await?;
    }
    for change in ["join", "leave"].into_iter().cycle().take(rounds) {
        fill(&room, (1..=members).map(|number| membership(number, change))).await?;
    }
    Ok(room)
}

/// Five members leave on another server while five others are kicked on a third.
async fn fork(cold: Room) -> Result<Sample> {
    let last = cold.history(None, 1).await?.pop().context("the room is empty")?.event;
    let (state, mut events) = (cold.state_after(&last.event_id).await?, Vec::<Event>::new());
    let joined = async |number: usize| {
        let event = state.event("m.room.member", &user(number)).await?.context("no such member")?;
        anyhow::Ok(Some(event.event_id).filter(|_| event.content["membership"] == "join"))
    };
    let mut number = 0;
    while events.len() < 10 {
        number += 1;
        let Some(join) = joined(number).await? else { continue };
        let (sender, mut authority) = (if events.len() < 5 { number } else { 0 }, vec![&*join]);
        authority.extend(state.get("m.room.power_levels", ""));
        authority.extend(state.get("m.room.member", &user(0)).filter(|_| sender == 0));
        let parent = events.last().filter(|_| events.len() != 5).unwrap_or(&last);
        events.push(serde_json::from_value(json!({
            "event_id": format!("${}", rand::random::<u64>()), "type": "m.room.member", "state_key": user(number),
            "sender": user(sender), "content": {"membership": "leave"}, "prev_events": [parent.event_id],
            "auth_events": authority, "origin_server_ts": last.origin_server_ts + 1,
        }))?);
    }
    let started = Instant::now();
    cold.receive(events.clone()).await?;
    let (took, resolved) = (started.elapsed(), cold.state().await?);
    let stands = |event: &Event| {
        resolved.get(&event.kind, event.state_key.as_deref().unwrap_or("")) == Some(&event.event_id)
    };
    ensure!(events.iter().all(stands), "the resolved state lacks an event of the fork");
    cold.send(message(0)).await?;
    Ok((took.as_secs_f64() * 1000.0).into())
}
