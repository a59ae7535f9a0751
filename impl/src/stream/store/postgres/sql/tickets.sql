-- Taking an ID inside a user's INSERT, without reading or writing a table.
--
-- `take` looks whether its writer is still a member and its write was not given up. The gate stands in for both.
-- It is a sequence, so it has one value for every snapshot, and whoever removes a writer or gives a ticket up sets
-- it to a random value while holding that lock. A ticket carries a value from before either could have happened to
-- it. So if the gate is the same once the ticket holds both locks, neither has. Otherwise it goes through `take`.

CREATE SEQUENCE plimsoll.gate MINVALUE -9223372036854775808;
GRANT SELECT, UPDATE ON SEQUENCE plimsoll.gate TO PUBLIC;

CREATE FUNCTION plimsoll.move_gate() RETURNS bigint LANGUAGE sql AS
$$ SELECT setval('plimsoll.gate', hashtextextended(gen_random_uuid()::text, 0)) $$;

-- The value for a writer's next tickets, or null if they must go through `take`, which will say why.
CREATE FUNCTION plimsoll.gate_for(key_ bigint, incarnation_ bigint) RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    -- No eviction of this writer is under way while this holds its fence.
    IF pg_try_advisory_xact_lock_shared(key_ # incarnation_) AND current_setting('fsync') = 'on' THEN
        RETURN (SELECT coalesce(pg_sequence_last_value('plimsoll.gate'), plimsoll.move_gate())
                FROM plimsoll.streams JOIN plimsoll.writers ON stream = key JOIN pg_sequence ON seqrelid = sequence
                WHERE key = key_ AND incarnation = incarnation_ AND guarded AND seqcache = 1 AND NOT seqcycle);
    END IF;
    RETURN NULL;
END $$;

CREATE FUNCTION plimsoll.next_id_by_take(ticket bigint[]) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    ids json;
BEGIN
    -- An old snapshot would not show that the mark which rules this ticket out has been swept. This fails if so.
    PERFORM FROM plimsoll.writers WHERE stream = ticket[1] AND incarnation = ticket[2]
        AND current_setting('transaction_isolation') IN ('repeatable read', 'serializable') FOR SHARE;
    ids := plimsoll.take_for_user(ticket[1], ticket[2], ticket[3], 1, NULL, NULL);
    IF ids IS NULL THEN
        PERFORM plimsoll.refuse('40001', 'the writer was evicted after it gave out this ticket');
    END IF;
    RETURN ids->>0;
END $$;

-- A ticket is the stream's key, the incarnation, the attempt, the sequence and the gate. This is one expression,
-- so that the planner puts it into the user's statement. The guard reads the setting.
CREATE FUNCTION plimsoll.next_id(ticket bigint[]) RETURNS bigint LANGUAGE sql AS $$
    SELECT CASE WHEN pg_try_advisory_xact_lock_shared(ticket[1] # ticket[2])
                 AND pg_try_advisory_xact_lock(hashint8extended(ticket[3], ticket[1] # ticket[2]))
                 AND pg_sequence_last_value('plimsoll.gate') = ticket[5]
                 AND current_setting('synchronous_commit') = 'on'
        THEN set_config('plimsoll_ids.last', (nextval(ticket[4]::oid) # ticket[1])::text, true)::bigint # ticket[1]
        ELSE plimsoll.next_id_by_take(ticket) END
$$;

-- For tickets whose statements have answered with these IDs, so none is still on its way. A ticket's write has
-- ended once its lock is free, and has committed if its row is there after that.
CREATE FUNCTION plimsoll.settle_tickets(
    key_ bigint, incarnation_ bigint, attempts bigint[], ids bigint[],
    OUT open bigint[], OUT stored bigint[], OUT epoch bigint, OUT is_member boolean, OUT gate bigint
) LANGUAGE plpgsql AS $$
BEGIN
    open := ARRAY(SELECT attempt FROM unnest(attempts) attempt
                  WHERE NOT pg_try_advisory_xact_lock(hashint8extended(attempt, key_ # incarnation_)));
    EXECUTE (SELECT format('SELECT ARRAY(SELECT %1$I::bigint FROM %2$s WHERE %1$I = ANY ($1))', id_column, source)
             FROM plimsoll.streams WHERE key = key_) INTO stored USING ids;
    SELECT s.epoch, w.stream IS NOT NULL INTO epoch, is_member
    FROM plimsoll.streams s LEFT JOIN plimsoll.writers w ON stream = key AND incarnation = incarnation_ WHERE key = key_;
    gate := plimsoll.gate_for(key_, incarnation_);
    -- As in `settle`, a commit of our own shows that the standby has those that came before it.
    IF stored <> '{}' AND current_setting('synchronous_standby_names') <> '' THEN
        PERFORM plimsoll.flush();
    END IF;
END $$;

-- For a ticket whose statement may still arrive. False while its transaction is running.
CREATE FUNCTION plimsoll.void_ticket(key_ bigint, incarnation_ bigint, attempt_ bigint) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    IF NOT pg_try_advisory_xact_lock(hashint8extended(attempt_, key_ # incarnation_)) THEN
        RETURN false;
    END IF;
    INSERT INTO plimsoll.writes VALUES (key_, incarnation_, attempt_, NULL) ON CONFLICT DO NOTHING;
    PERFORM plimsoll.move_gate(), plimsoll.flush();
    RETURN true;
END $$;
