//! SQL that makes rooms of Synapse's larger than its API could in a test's time.

/// Copies the message `event` into its room `count` times, with the rows that Synapse keeps for each.
pub fn copies_of(event: &str, count: usize) -> String {
    format!(
        "CREATE TEMPORARY TABLE copies AS SELECT '$' || md5('{event}' || n) || 'abcdefghijk' AS id, n FROM generate_series(1, {count}) n;
         INSERT INTO events (stream_ordering, topological_ordering, depth, event_id, type, room_id, processed, outlier,
                             origin_server_ts, received_ts, sender, contains_url, instance_name)
         SELECT nextval('events_stream_seq'), depth, depth, id, type, room_id, true, false, origin_server_ts, received_ts, sender,
                false, instance_name FROM events, copies WHERE event_id = '{event}';
         INSERT INTO event_json (event_id, room_id, internal_metadata, json, format_version)
         SELECT id, room_id, '{{}}', json, format_version FROM event_json, copies WHERE event_id = '{event}';
         INSERT INTO event_edges (event_id, prev_event_id) SELECT id, lag(id, 1, '{event}') OVER (ORDER BY n) FROM copies;
         INSERT INTO event_to_state_groups SELECT id, state_group FROM event_to_state_groups, copies WHERE event_id = '{event}';
         INSERT INTO event_search (event_id, room_id, sender, key, vector, origin_server_ts, stream_ordering)
         SELECT id, room_id, sender, key, vector, origin_server_ts, stream_ordering FROM event_search, copies WHERE event_id = '{event}'"
    )
}

/// Gives `room` a snapshot for each of `members` who have joined, as a purge of every other group leaves it.
pub fn blown_up(room: &str, members: usize) -> String {
    format!(
        "CREATE TEMPORARY TABLE members AS SELECT n, nextval('state_group_id_seq') AS id, '@user' || to_char(n, 'FM000000') || ':example.test' AS name,
                                                  '$' || md5(n::text) || 'abcdefghijk' AS event FROM generate_series(1, {members}) n;
         INSERT INTO state_groups SELECT id, '{room}', event FROM members;
         INSERT INTO state_groups_state (state_group, room_id, type, state_key, event_id)
         SELECT later.id, '{room}', 'm.room.member', earlier.name, earlier.event
         FROM members later, LATERAL (SELECT * FROM members WHERE n <= later.n OFFSET 0) earlier"
    )
}
