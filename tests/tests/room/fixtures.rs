//! Against rooms from Synapse.

use std::collections::BTreeSet;

use plimsoll_spec::room::{Forest, Group, HopLimit, Plan, Unused};
use plimsoll_tests::exported::Exported;

use super::*;

type Text = Forest<(String, String), String>;

fn after(mut forest: Text, plan: impl Fn(&Text) -> Plan<(String, String), String>) -> Text {
    plan(&forest).steps().iter().for_each(|step| forest.apply(step));
    forest
}

#[test]
#[cfg_attr(not(has_synapse_data), ignore = "set PLIMSOLL_SYNAPSE_DATA")]
fn compression_leaves_no_more_rows_than_the_official_compressor() {
    for room in Exported::all() {
        let (stored, cutoff) = (room.forest(), room.figure("cutoff_topological_ordering"));
        let kept: BTreeSet<Group> =
            room.events().into_iter().filter(|event| event.2 >= cutoff).map(|event| event.1).collect();
        let compress = |forest| after(forest, |forest| Plan::compress(forest, HopLimit::default()));
        let purge = |forest| {
            after(forest, |forest| Plan::purge(forest, |group| kept.contains(&group), Unused::Prune))
        };
        let (compressed, purged) = (compress(stored.clone()), purge(stored.clone()));
        assert!(stored.groups().keys().all(|&group| compressed.state(group) == stored.state(group)));
        for (ours, figure) in [
            (compressed.clone(), "rows_after_compressor"),
            (purged.clone(), "rows_after_synapse_purge"),
            (purge(compress(purged)), "rows_after_purge_then_compressor"),
            (purge(compressed), "rows_after_compressor_then_purge"),
        ] {
            println!("{} {figure}: {} against {}", room.name, ours.rows(), room.figure(figure));
            assert!(
                ours.rows() <= room.figure(figure) && ours.longest_chain() <= 100,
                "{} {figure}",
                room.name
            );
            assert!(kept.iter().all(|&group| ours.state(group) == stored.state(group)));
        }
    }
}

#[tokio::test]
#[cfg_attr(not(all(has_synapse_data, has_postgres)), ignore = "needs PostgreSQL and PLIMSOLL_SYNAPSE_DATA")]
async fn the_state_after_each_event_of_a_forked_room_is_synapses() {
    let forked = Exported::all().into_iter().find(|room| room.name == "forked").unwrap();
    let events: Vec<Event> =
        forked.text("pdus.jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let (synapses, mut current) =
        (forked.forest(), forked.table::<(String, String, String)>("current_state"));
    current.sort();
    assert_eq!((events.len(), forked.events().len()), (810, 810));

    for (site, at_once) in
        [(Site::Sqlite(tempfile::tempdir().unwrap()), 1), (Site::Postgres(PostgresServer::start()), 50)]
    {
        let room = site.resolving(Matrix).await.get_or_create("forked").await.unwrap();
        for some in events.chunks(at_once) {
            room.receive(some.to_vec()).await.unwrap();
        }
        for (event, group, _) in forked.events() {
            let (ours, theirs) = (room.state_after(&event).await.unwrap(), synapses.state(group));
            assert!(
                ours.iter().eq(theirs.iter().map(|((kind, key), id)| (&**kind, &**key, &**id))),
                "{event}"
            );
        }
        assert!(
            room.state()
                .await
                .unwrap()
                .iter()
                .eq(current.iter().map(|(kind, key, id)| (&**kind, &**key, &**id)))
        );
    }
}
