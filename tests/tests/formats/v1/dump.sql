--
-- PostgreSQL database dump
--


-- Dumped from database version 14.23
-- Dumped by pg_dump version 14.23

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

--
-- Name: plimsoll; Type: SCHEMA; Schema: -; Owner: -
--

CREATE SCHEMA plimsoll;


--
-- Name: add_member(bigint, jsonb); Type: FUNCTION; Schema: plimsoll; Owner: -
--

CREATE FUNCTION plimsoll.add_member(key_ bigint, member jsonb) RETURNS void
    LANGUAGE sql
    AS $$
    INSERT INTO "plimsoll".writers (stream, incarnation, name, floor)
    VALUES (key_, (member->'incarnation')::bigint, member->>'name', (member->'max')::bigint);
    INSERT INTO "plimsoll".leases VALUES (key_, (member->'incarnation')::bigint, member->>'name', (member->'max')::bigint,
        (member->'renewed')::bigint, (member->'length')::bigint);
$$;


--
-- Name: adopt(text, bigint, bigint, jsonb, text, text, text, text); Type: FUNCTION; Schema: plimsoll; Owner: -
--

CREATE FUNCTION plimsoll.adopt(name_ text, history_ bigint, epoch_ bigint, members jsonb, table_ text, id_column_ text, time_column_ text, sequence_ text) RETURNS void
    LANGUAGE plpgsql
    AS $_$
DECLARE
    s "plimsoll".streams := ROW (NULL, name_, history_, 1, to_regclass(sequence_), epoch_,
                               to_regclass(table_), id_column_, time_column_, NULL);
    other "plimsoll".streams;
    id pg_attribute;
    problem text;
BEGIN
    PERFORM pg_advisory_xact_lock(hashtextextended(name_, '"plimsoll".streams'::regclass::bigint));
    SELECT * INTO id FROM pg_attribute WHERE attrelid = s.source AND attname = id_column_ AND NOT attisdropped;
    problem := CASE
        WHEN NOT EXISTS (SELECT FROM pg_class WHERE oid = s.source AND relkind IN ('r', 'p'))
            THEN format('there is no table %L; a view will not do', table_)
        WHEN id IS NULL THEN format('table %s has no column %L; name the column that holds its IDs', s.source, id_column_)
        WHEN id.atttypid NOT IN ('bigint'::regtype, 'integer'::regtype, 'smallint'::regtype)
            THEN format('column %I of table %s is not an integer', id_column_, s.source)
        WHEN time_column_ IS NOT NULL AND NOT EXISTS (
                SELECT FROM pg_attribute WHERE attrelid = s.source AND attname = time_column_
                   AND atttypid IN ('timestamptz'::regtype, 'timestamp'::regtype, 'date'::regtype))
            THEN format('table %s has no timestamp column %L', s.source, time_column_)
        WHEN sequence_ IS NOT NULL AND s.sequence IS NULL THEN format('there is no sequence %L', sequence_)
    END;
    IF problem IS NOT NULL THEN
        PERFORM "plimsoll".refuse('PL001', problem);
    END IF;

    s.sequence := coalesce(s.sequence, pg_get_serial_sequence(s.source::text, id_column_)::regclass, (
        SELECT refobjid FROM pg_attrdef d JOIN pg_depend ON classid = 'pg_attrdef'::regclass AND objid = d.oid
        JOIN pg_sequence ON refclassid = 'pg_class'::regclass AND seqrelid = refobjid
        WHERE adrelid = s.source AND adnum = id.attnum LIMIT 1));
    s.sign := coalesce((SELECT sign(seqincrement) FROM pg_sequence WHERE seqrelid = s.sequence), 1);

    SELECT * INTO other FROM "plimsoll".streams WHERE name = name_ OR source = s.source OR sequence = s.sequence
    ORDER BY name <> name_ LIMIT 1;
    IF NOT FOUND THEN
        PERFORM "plimsoll".create_stream(s, 0, members);
    ELSIF other.name <> name_ THEN
        PERFORM "plimsoll".refuse('PL001', format('%s belongs to stream %L, and neither stream would know the '
            'other''s open IDs; use that stream, or give this one a table and a sequence of its own',
            CASE WHEN other.source = s.source THEN 'table ' || s.source ELSE 'sequence ' || s.sequence END, other.name));
    ELSIF (other.source, other.id_column, other.sequence)
          IS DISTINCT FROM (s.source, s.id_column, coalesce(s.sequence, other.sequence)) THEN
        PERFORM "plimsoll".refuse('PL001', format('stream %1$L exists, over %2$s; choose another name, '
            'or delete it and its entries with SELECT "plimsoll".drop_stream(%1$L)', name_,
            CASE WHEN other.source IS NULL THEN 'the log'
                 ELSE format('column %I of table %s and sequence %s', other.id_column, other.source, other.sequence) END));
    ELSE
        UPDATE "plimsoll".streams SET time_column = time_column_ WHERE key = other.key AND time_column_ <> coalesce(time_column, '');
    END IF;
END $_$;


--
-- Name: append(bigint, bigint, bigint, bigint[], bytea[], text, text, bytea, bigint); Type: FUNCTION; Schema: plimsoll; Owner: -
--

CREATE FUNCTION plimsoll.append(key_ bigint, incarnation_ bigint, attempt_ bigint, reserved bigint[], entries bytea[], ordering_key text, idempotency_key text, digest_ bytea, patience_ms bigint, OUT ids bigint[], OUT epoch bigint, OUT earlier_writer bigint, OUT earlier_digest bytea) RETURNS record
    LANGUAGE plpgsql
    AS $$
DECLARE
    taken record;
BEGIN
    -- A backend that waits for a key does not notice that its client has given up.
    IF coalesce(ordering_key, idempotency_key) IS NOT NULL THEN
        PERFORM set_config('lock_timeout', patience_ms::text, true);
    END IF;
    IF idempotency_key IS NOT NULL THEN
        -- Inside the fence, so that evicting a dead holder of the key frees it.
        PERFORM pg_advisory_xact_lock_shared(key_ # incarnation_);
        PERFORM pg_advisory_xact_lock(hashtextextended(idempotency_key, key_ # 1));
        -- An update, so that this commit waits for a standby that the first may not have reached.
        UPDATE "plimsoll".idempotency_keys k SET digest = digest WHERE stream = key_ AND key = idempotency_key
        RETURNING k.ids, incarnation, digest INTO ids, earlier_writer, earlier_digest;
        IF FOUND THEN
            RETURN;
        END IF;
    END IF;
    taken := "plimsoll".take(key_, incarnation_, attempt_, cardinality(entries), reserved, ordering_key, false);
    ids := taken.ids;
    epoch := taken.epoch;
    IF ids IS NULL THEN
        RETURN;
    END IF;
    INSERT INTO "plimsoll".log (stream, id, incarnation, writer, data)
    SELECT key_, unnest(ids), incarnation_, taken.writer, unnest(entries);
    IF idempotency_key IS NOT NULL THEN
        INSERT INTO "plimsoll".idempotency_keys
        VALUES (key_, idempotency_key, digest_, incarnation_, ids[cardinality(ids)], ids);
    END IF;
END $$;


--
-- Name: begin_script(); Type: FUNCTION; Schema: plimsoll; Owner: -
--

CREATE FUNCTION plimsoll.begin_script() RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM set_config('lock_timeout', '200ms', true), set_config('idle_in_transaction_session_timeout', '2s', true),
            set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
            set_config('jit', 'off', true), set_config('row_security', 'off', true);
END $$;


--
-- Name: change_members(bigint, jsonb); Type: FUNCTION; Schema: plimsoll; Owner: -
--

CREATE FUNCTION plimsoll.change_members(key_ bigint, change jsonb) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
DECLARE
    s "plimsoll".streams;
    gone record;
    lease_is_same boolean;
    reach bigint := change->'reach';
BEGIN
    PERFORM set_config('lock_timeout', '3s', true);
    FOR gone IN SELECT * FROM jsonb_to_recordset(change->'removed') AS (incarnation bigint, renewed bigint) LOOP
        -- An eviction names the lease that ran out, and ends no backend if that was renewed meanwhile.
        SELECT renewed_ms = coalesce(gone.renewed, renewed_ms) INTO lease_is_same FROM "plimsoll".leases
        WHERE stream = key_ AND incarnation = gone.incarnation FOR UPDATE;
        IF lease_is_same IS NOT TRUE THEN
            RETURN false;
        END IF;
        PERFORM "plimsoll".close_fence(key_ # gone.incarnation, CASE WHEN gone.renewed IS NULL THEN 1000 ELSE 0 END);
    END LOOP;

    PERFORM set_config('lock_timeout', '3s', true);
    PERFORM FROM "plimsoll".progress WHERE stream = key_ FOR UPDATE;
    SELECT * INTO s FROM "plimsoll".streams WHERE key = key_;
    IF s.epoch <> (change->'was_epoch')::bigint THEN
        RETURN false;
    END IF;
    IF "plimsoll".value_of(s.sequence, s.sign)::numeric * s.sign < reach::numeric * s.sign THEN
        -- For a join, the value that the library read was lost in a crash.
        IF s.history = (change->'history')::bigint THEN
            RETURN false;
        END IF;
        PERFORM setval(s.sequence, reach);
    END IF;

    FOR gone IN SELECT * FROM jsonb_to_recordset(change->'removed') AS (incarnation bigint) LOOP
        DELETE FROM "plimsoll".writers WHERE stream = key_ AND incarnation = gone.incarnation;
        DELETE FROM "plimsoll".leases WHERE stream = key_ AND incarnation = gone.incarnation;
        INSERT INTO "plimsoll".departed VALUES (key_, gone.incarnation);
        PERFORM "plimsoll".move_gate();
    END LOOP;
    IF change->'added' <> 'null' THEN
        PERFORM "plimsoll".require_may_end(session_user, role), "plimsoll".require_may_end(role, session_user)
        FROM (SELECT role FROM "plimsoll".writers WHERE stream = key_ UNION SELECT session_user) roles;
        PERFORM "plimsoll".add_member(key_, change->'added');
    END IF;
    FOR gone IN DELETE FROM "plimsoll".departed WHERE stream = key_ AND at < now() - interval '1 hour' RETURNING * LOOP
        PERFORM "plimsoll".forget_writes(key_, gone.incarnation, 9223372036854775807);
    END LOOP;
    UPDATE "plimsoll".streams SET epoch = (change->'epoch')::bigint, history = (change->'history')::bigint WHERE key = key_;
    -- Only now, behind the fence, does the sequence's value cover all that a removed writer committed.
    PERFORM "plimsoll".store_sequence(key_, reach);
    RETURN true;
END $$;


--
-- Name: close_fence(bigint, integer); Type: FUNCTION; Schema: plimsoll; Owner: -
--

CREATE FUNCTION plimsoll.close_fence(fence bigint, patience_ms integer) RETURNS void
    LANGUAGE plpgsql
    AS $_$
DECLARE
    holders text[];
    prepared text;
BEGIN
    IF pg_try_advisory_xact_lock(fence) THEN
        RETURN;
    END IF;
    -- Transactions that queue behind this one get in whenever it gives up waiting. So each round ends those that
    -- have outlasted the last wait, and waits again.
    FOR round IN 1..5 LOOP
        SELECT array_agg(virtualtransaction), max("plimsoll".prepared_name(virtualtransaction)) FILTER (WHERE pid IS NULL)
            INTO holders, prepared FROM "plimsoll".advisory_locks WHERE lock = fence AND shared;
        IF prepared IS NOT NULL THEN
            PERFORM "plimsoll".refuse('PL006', format('prepared transaction %1$L holds the fence; '
                'run COMMIT PREPARED %1$L or ROLLBACK PREPARED %1$L', prepared));
        END IF;
        IF patience_ms = 0 OR round > 2 THEN
            PERFORM "plimsoll".end_backends(fence, holders);
        END IF;
        BEGIN
            PERFORM set_config('lock_timeout', CASE WHEN round = 1 AND patience_ms > 0 THEN patience_ms ELSE 250 END::text, true);
            PERFORM pg_advisory_xact_lock(fence);
            RETURN;
        EXCEPTION WHEN lock_not_available THEN
            PERFORM "plimsoll".end_backends(fence, holders);
        END;
    END LOOP;
    PERFORM "plimsoll".refuse('PL006', 'a backend that holds the fence does not end; `plimsoll status` names it');
END $_$;


SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: streams; Type: TABLE; Schema: plimsoll; Owner: -
--

CREATE TABLE plimsoll.streams (
    key bigint NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    history bigint NOT NULL,
    sign integer NOT NULL,
    sequence regclass NOT NULL,
    epoch bigint NOT NULL,
    source regclass,
    id_column text,
    time_column text,
    guarded boolean DEFAULT false NOT NULL,
    CONSTRAINT streams_sign_check CHECK ((sign = ANY (ARRAY[1, '-1'::integer])))
);


--
-- Name: create_stream(plimsoll.streams, bigint, jsonb); Type: FUNCTION; Schema: plimsoll; Owner: -
--

CREATE FUNCTION plimsoll.create_stream(s plimsoll.streams, seen bigint, members jsonb) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    start bigint;
BEGIN
    s.key := hashtextextended(gen_random_uuid()::text, 0) & 9223372036854775807;
    s.guarded := false;
    IF s.sequence IS NULL THEN
        EXECUTE format('SELECT greatest(max(id), 1) + 1 FROM %s', "plimsoll".rows_of(s)) INTO start;
        EXECUTE format('CREATE SEQUENCE "plimsoll".ids_%s INCREMENT %s START %s', to_hex(s.key), s.sign, start * s.sign);
        s.sequence := '"plimsoll".ids_' || to_hex(s.key);
        -- Only those who may use the schema can reach it, and a value that they burn is just a gap.
        EXECUTE format('GRANT SELECT, USAGE ON SEQUENCE %s TO PUBLIC', s.sequence);
    END IF;
    PERFORM "plimsoll".require_sound(s);
    INSERT INTO "plimsoll".streams SELECT s.*;
    INSERT INTO "plimsoll".progress VALUES (s.key, seen);
    PERFORM "plimsoll".add_member(s.key, member) FROM jsonb_array_elements(members) member;
END $$;


--
-- Name: drop_stream(text); Type: FUNCTION; Schema: plimsoll; Owner: -
--

CREATE FUNCTION plimsoll.drop_stream(name_ text) RETURNS void
    LANGUAGE plpgsql
    AS $_$
DECLARE
    s "plimsoll".streams;
    part text;
BEGIN
    PERFORM FROM "plimsoll".progress JOIN "plimsoll".streams ON key = stream WHERE name = name_ FOR UPDATE;
    DELETE FROM "plimsoll".streams WHERE name = name_ RETURNING * INTO s;
    IF NOT FOUND THEN
        PERFORM "plimsoll".refuse('PL002', format('there is no stream %L', name_));
    ELSIF EXISTS (SELECT FROM "plimsoll".leases WHERE stream = s.key AND lease_ms < 9223372036854775807
                                                AND abs("plimsoll".now_ms() - renewed_ms) < lease_ms) THEN
        PERFORM "plimsoll".refuse('PL002', format('stream %L has live writers; stop them first', name_));
    END IF;
    FOREACH part IN ARRAY '{progress, writers, leases, departed, writes, reservations, log, idempotency_keys,
                            cursors, cursor_leases, parked}'::text[] LOOP
        EXECUTE format('DELETE FROM "plimsoll".%I WHERE stream = $1', part) USING s.key;
    END LOOP;
    EXECUTE format('DROP FUNCTION IF EXISTS "plimsoll".guard_%s CASCADE', to_hex(s.key));
    PERFORM "plimsoll".move_gate();
    IF s.sequence = to_regclass('"plimsoll".ids_' || to_hex(s.key)) THEN
        EXECUTE format('DROP SEQUENCE %s', s.sequence);
    END IF;
END $_$;


--
-- Name: end_backends(bigint, text[]); Type: FUNCTION; Schema: plimsoll; Owner: -
--

CREATE FUNCTION plimsoll.end_backends(fence bigint, transactions text[]) RETURNS void
    LANGUAGE sql
    AS $$
    SELECT count(pg_terminate_backend(pid)) FROM "plimsoll".advisory_locks
    WHERE lock = fence AND shared AND virtualtransaction = ANY (transactions)
$$;


--
-- Name: flush(); Type: FUNCTION; Schema: plimsoll; Owner: -
--

CREATE FUNCTION plimsoll.flush() RETURNS void
    LANGUAGE sql
    AS $$
    INSERT INTO "plimsoll".writes VALUES (0, pg_current_xact_id()::text::bigint, 0, NULL);
    DELETE FROM "plimsoll".writes WHERE (stream, incarnation) = (0, pg_current_xact_id()::text::bigint);
$$;


--
-- Name: forget_writes(bigint, bigint, bigint); Type: FUNCTION; Schema: plimsoll; Owner: -
--

CREATE FUNCTION plimsoll.forget_writes(key_ bigint, incarnation_ bigint, before bigint) RETURNS void
    LANGUAGE sql
    AS $$
    DELETE FROM "plimsoll".writes WHERE stream = key_ AND incarnation = incarnation_ AND attempt < before;
    DELETE FROM "plimsoll".reservations WHERE stream = key_ AND incarnation = incarnation_ AND attempt < before;
$$;


--
-- Name: gate_for(bigint, bigint); Type: FUNCTION; Schema: plimsoll; Owner: -
--

CREATE FUNCTION plimsoll.gate_for(key_ bigint, incarnation_ bigint) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
BEGIN
    -- No eviction of this writer is under way while this holds its fence.
    IF pg_try_advisory_xact_lock_shared(key_ # incarnation_) AND current_setting('fsync') = 'on' THEN
        RETURN (SELECT coalesce(pg_sequence_last_value('"plimsoll".gate'), "plimsoll".move_gate())
                FROM "plimsoll".streams JOIN "plimsoll".writers ON stream = key JOIN pg_sequence ON seqrelid = sequence
                WHERE key = key_ AND incarnation = incarnation_ AND guarded AND seqcache = 1 AND NOT seqcycle);
    END IF;
    RETURN NULL;
END $$;


--
-- Name: guard(text); Type: FUNCTION; Schema: plimsoll; Owner: -
--

CREATE FUNCTION plimsoll.guard(name_ text) RETURNS void
    LANGUAGE plpgsql
    AS $_$
DECLARE
    s "plimsoll".streams;
    check_ text;
    is_not_last text;
BEGIN
    PERFORM pg_advisory_xact_lock(hashtextextended(name_, '"plimsoll".streams'::regclass::bigint));
    SELECT * INTO s FROM "plimsoll".streams WHERE name = name_;
    IF s.guarded AND "plimsoll".has_guard(s.source) THEN
        RETURN;
    END IF;
    -- A trigger's condition is parsed anew for each statement, so it has only the short test that passes the ID of
    -- a ticket. The function tests for those of `take`.
    is_not_last := format($if$current_setting('plimsoll_ids.last', true) IS DISTINCT FROM (NEW.%I::bigint # %s::bigint)::text$if$,
        s.id_column, quote_literal(s.key));
    check_ := '"plimsoll".guard_' || to_hex(s.key);
    EXECUTE format('CREATE OR REPLACE FUNCTION %s() RETURNS trigger LANGUAGE plpgsql AS %L', check_, format($body$BEGIN
        IF (NEW.%I::bigint <@ nullif(current_setting(%L, true), '')::int8multirange) IS NOT TRUE THEN
            PERFORM "plimsoll".reject(TG_RELID, %L);
        END IF;
        RETURN NULL;
    END$body$, s.id_column, 'plimsoll_ids.s' || to_hex(s.key), name_));
    -- Every other insert queues behind this lock.
    PERFORM set_config('lock_timeout', '2s', true);
    EXECUTE format('CREATE OR REPLACE TRIGGER plimsoll_guard_insert AFTER INSERT ON %s FOR EACH ROW '
        'WHEN (%s) EXECUTE FUNCTION %s()', s.source, is_not_last, check_);
    EXECUTE format('CREATE OR REPLACE TRIGGER plimsoll_guard_update AFTER UPDATE OF %1$I ON %2$s FOR EACH ROW '
        'WHEN (NEW.%1$I IS DISTINCT FROM OLD.%1$I AND %3$s) EXECUTE FUNCTION %4$s()',
        s.id_column, s.source, is_not_last, check_);
    PERFORM "plimsoll".require_sound(s);
    UPDATE "plimsoll".streams SET guarded = true WHERE key = s.key;
EXCEPTION WHEN lock_not_available THEN
    PERFORM "plimsoll".refuse('PL006', format('a long transaction keeps table %s from getting its guard; '
        'adopt it again when that has ended', s.source));
END $_$;


--
-- Name: guard_6f01f79306b1a59b(); Type: FUNCTION; Schema: plimsoll; Owner: -
--

CREATE FUNCTION plimsoll.guard_6f01f79306b1a59b() RETURNS trigger
    LANGUAGE plpgsql
    AS $$BEGIN
        IF (NEW.id::bigint <@ nullif(current_setting('plimsoll_ids.s6f01f79306b1a59b', true), '')::int8multirange) IS NOT TRUE THEN
            PERFORM "plimsoll".reject(TG_RELID, 'invoices');
        END IF;
        RETURN NULL;
    END$$;


--
-- Name: guard_room(bigint, text); Type: FUNCTION; Schema: plimsoll; Owner: -
--

CREATE FUNCTION plimsoll.guard_room(key_ bigint, name_ text) RETURNS text
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM pg_advisory_xact_lock_shared(key_ << 1);
    IF current_setting('transaction_isolation') IN ('repeatable read', 'serializable') THEN
        -- An older snapshot may show a room that has gone. Locking its row fails if it has.
        PERFORM FROM "plimsoll".rooms WHERE key = key_ FOR KEY SHARE;
    ELSE
        PERFORM FROM "plimsoll".rooms WHERE key = key_;
    END IF;
    IF NOT FOUND THEN
        PERFORM "plimsoll".refuse('PL005', name_);
    END IF;
    RETURN NULL;
END $$;


--
-- Name: has_guard(regclass); Type: FUNCTION; Schema: plimsoll; Owner: -
--

CREATE FUNCTION plimsoll.has_guard(source regclass) RETURNS boolean
    LANGUAGE sql
    AS $$
    SELECT count(*) = 2 FROM pg_trigger
    WHERE tgrelid = source AND tgname IN ('plimsoll_guard_insert', 'plimsoll_guard_update') AND tgenabled IN ('O', 'A')
$$;


--
-- Name: move_cursor(bigint, text, bigint, bigint, bigint); Type: FUNCTION; Schema: plimsoll; Owner: -
--

CREATE FUNCTION plimsoll.move_cursor(key_ bigint, name_ text, term_ bigint, from_ bigint, to_ bigint) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM pg_advisory_xact_lock_shared(hashtextextended(name_, ~key_));
    UPDATE "plimsoll".cursors SET position = to_ WHERE stream = key_ AND name = name_ AND term = term_ AND position = from_;
    RETURN FOUND;
END $$;


--
-- Name: move_cursor_for_user(bigint, text, bigint, bigint, bigint); Type: FUNCTION; Schema: plimsoll; Owner: -
--

CREATE FUNCTION plimsoll.move_cursor_for_user(key_ bigint, name_ text, term_ bigint, from_ bigint, to_ bigint) RETURNS text
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF "plimsoll".move_cursor(key_, name_, term_, from_, to_) THEN
        RETURN NULL;
    ELSIF NOT EXISTS (SELECT FROM "plimsoll".streams WHERE key = key_) THEN
        PERFORM "plimsoll".refuse('PL002', 'the transaction is in another database than the stream');
    -- An old snapshot may lack a term that has only just begun.
    ELSIF current_setting('transaction_isolation') IN ('repeatable read', 'serializable')
       OR EXISTS (SELECT FROM "plimsoll".cursors WHERE stream = key_ AND name = name_ AND term = term_) THEN
        PERFORM "plimsoll".refuse('40001', 'the cursor has moved since this batch was read');
    END IF;
    PERFORM "plimsoll".refuse('PL003', name_);
END $$;


--
-- Name: move_gate(); Type: FUNCTION; Schema: plimsoll; Owner: -
--

CREATE FUNCTION plimsoll.move_gate() RETURNS bigint
    LANGUAGE sql
    AS $$ SELECT setval('"plimsoll".gate', hashtextextended(gen_random_uuid()::text, 0)) $$;


--
-- Name: next_id(bigint[]); Type: FUNCTION; Schema: plimsoll; Owner: -
--

CREATE FUNCTION plimsoll.next_id(ticket bigint[]) RETURNS bigint
    LANGUAGE sql
    AS $$
    SELECT CASE WHEN pg_try_advisory_xact_lock_shared(ticket[1] # ticket[2])
                 AND pg_try_advisory_xact_lock(hashint8extended(ticket[3], ticket[1] # ticket[2]))
                 AND pg_sequence_last_value('"plimsoll".gate') = ticket[5]
                 AND current_setting('synchronous_commit') = 'on'
        THEN set_config('plimsoll_ids.last', (nextval(ticket[4]::oid) # ticket[1])::text, true)::bigint # ticket[1]
        ELSE "plimsoll".next_id_by_take(ticket) END
$$;


--
-- Name: next_id_by_take(bigint[]); Type: FUNCTION; Schema: plimsoll; Owner: -
--

CREATE FUNCTION plimsoll.next_id_by_take(ticket bigint[]) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
DECLARE
    ids json;
BEGIN
    -- An old snapshot would not show that the mark which rules this ticket out has been swept. This fails if so.
    PERFORM FROM "plimsoll".writers WHERE stream = ticket[1] AND incarnation = ticket[2]
        AND current_setting('transaction_isolation') IN ('repeatable read', 'serializable') FOR SHARE;
    ids := "plimsoll".take_for_user(ticket[1], ticket[2], ticket[3], 1, NULL, NULL);
    IF ids IS NULL THEN
        PERFORM "plimsoll".refuse('40001', 'the writer was evicted after it gave out this ticket');
    END IF;
    RETURN ids->>0;
END $$;


--
-- Name: now_ms(); Type: FUNCTION; Schema: plimsoll; Owner: -
--

CREATE FUNCTION plimsoll.now_ms() RETURNS bigint
    LANGUAGE sql
    AS $$ SELECT (extract(epoch FROM clock_timestamp()) * 1000)::bigint $$;


--
-- Name: oldest(bigint, bigint, bigint); Type: FUNCTION; Schema: plimsoll; Owner: -
--

CREATE FUNCTION plimsoll.oldest(key_ bigint, through bigint, max_rows bigint) RETURNS TABLE(id bigint, at_ms bigint)
    LANGUAGE plpgsql
    AS $_$
DECLARE
    s "plimsoll".streams;
BEGIN
    SELECT * INTO s FROM "plimsoll".streams WHERE key = key_;
    RETURN QUERY EXECUTE format('SELECT id::bigint, CASE WHEN isfinite(at) THEN '
        'greatest(extract(epoch FROM at) * 1000, 0)::bigint END FROM %s WHERE %s ORDER BY %s LIMIT $3',
        "plimsoll".rows_of(s), "plimsoll".page_of('id', s.sign), "plimsoll".order_of('id', s.sign))
    USING (SELECT trimmed FROM "plimsoll".progress WHERE stream = key_), through, max_rows;
END $_$;


--
-- Name: open_stream(text, bigint, integer, bigint); Type: FUNCTION; Schema: plimsoll; Owner: -
--

CREATE FUNCTION plimsoll.open_stream(name_ text, history_ bigint, sign_ integer, seen bigint) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    s "plimsoll".streams;
BEGIN
    IF NOT EXISTS (SELECT FROM "plimsoll".streams WHERE name = name_) THEN
        PERFORM pg_advisory_xact_lock(hashtextextended(name_, '"plimsoll".streams'::regclass::bigint));
    END IF;
    SELECT * INTO s FROM "plimsoll".streams WHERE name = name_;
    IF NOT FOUND THEN
        s := ROW (NULL, name_, history_, sign_, NULL, 0, NULL, NULL, NULL, NULL);
        PERFORM "plimsoll".create_stream(s, seen, '[]');
        RETURN;
    END IF;
    PERFORM "plimsoll".require_sound(s);
    IF s.guarded AND NOT "plimsoll".has_guard(s.source) THEN
        PERFORM "plimsoll".refuse('PL001', format('the guard of table %s was dropped or disabled; adopt the table again',
            s.source));
    END IF;
END $$;


--
-- Name: order_of(text, integer); Type: FUNCTION; Schema: plimsoll; Owner: -
--

CREATE FUNCTION plimsoll.order_of(id text, sign_ integer) RETURNS text
    LANGUAGE sql
    AS $$
    SELECT format(CASE sign_ WHEN 1 THEN 'r.%I' ELSE 'r.%I DESC' END, id)
$$;


--
-- Name: page_of(text, integer); Type: FUNCTION; Schema: plimsoll; Owner: -
--

CREATE FUNCTION plimsoll.page_of(id text, sign_ integer) RETURNS text
    LANGUAGE sql
    AS $_$
    SELECT format(CASE sign_ WHEN 1 THEN '%1$I > $1 AND %1$I <= $2' ELSE '%1$I < $1 AND %1$I >= $2' END, id)
$_$;


--
-- Name: prepared_name(text); Type: FUNCTION; Schema: plimsoll; Owner: -
--

CREATE FUNCTION plimsoll.prepared_name(virtualtransaction_ text) RETURNS text
    LANGUAGE sql
    AS $$
    SELECT gid FROM pg_locks JOIN pg_prepared_xacts ON transaction = transactionid
    WHERE virtualtransaction = virtualtransaction_ AND pid IS NULL LIMIT 1
$$;


--
-- Name: read_rosters(bigint[]); Type: FUNCTION; Schema: plimsoll; Owner: -
--

CREATE FUNCTION plimsoll.read_rosters(keys bigint[]) RETURNS SETOF text
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
BEGIN
    RETURN QUERY SELECT (SELECT roster::text FROM "plimsoll".rosters WHERE key = asked) FROM unnest(keys) asked;
END $$;


--
-- Name: read_table(bigint, bigint, bigint, bigint, bigint); Type: FUNCTION; Schema: plimsoll; Owner: -
--

CREATE FUNCTION plimsoll.read_table(key_ bigint, after bigint, through bigint, max_rows bigint, max_bytes bigint) RETURNS TABLE(id bigint, data text)
    LANGUAGE plpgsql
    AS $_$
DECLARE
    s "plimsoll".streams;
BEGIN
    SELECT * INTO s FROM "plimsoll".streams WHERE key = key_;
    -- With this, a policy that would hide a row raises an error instead.
    PERFORM set_config('row_security', 'off', true);
    FOR id, data IN EXECUTE format('SELECT r.%I, row_to_json(r.*) FROM %s r WHERE %s ORDER BY %s LIMIT $3',
        s.id_column, s.source, "plimsoll".page_of(s.id_column, s.sign), "plimsoll".order_of(s.id_column, s.sign))
        USING after, through, max_rows
    LOOP
        RETURN NEXT;
        max_bytes := max_bytes - octet_length(data);
        EXIT WHEN max_bytes <= 0;
    END LOOP;
END $_$;


--
-- Name: refuse(text, text); Type: FUNCTION; Schema: plimsoll; Owner: -
--

CREATE FUNCTION plimsoll.refuse(code text, message text) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    RAISE USING ERRCODE = code, MESSAGE = message;
END $$;


--
-- Name: reject(regclass, text); Type: FUNCTION; Schema: plimsoll; Owner: -
--

CREATE FUNCTION plimsoll.reject(source regclass, stream text) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    RAISE check_violation USING
        MESSAGE = format('table %s belongs to plimsoll stream %L, and this transaction did not take the row''s ID from it',
                         source, stream),
        HINT = 'Readers could miss the row. Take its ID through a plimsoll writer.';
END $$;


--
-- Name: renew(jsonb); Type: FUNCTION; Schema: plimsoll; Owner: -
--

CREATE FUNCTION plimsoll.renew(renewals jsonb) RETURNS void
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
DECLARE
    r record;
BEGIN
    PERFORM set_config('lock_timeout', '500', true);
    FOR r IN
        SELECT * FROM jsonb_to_recordset(renewals)
            AS (key bigint, incarnation bigint, was_max bigint, max bigint, renewed bigint, oldest_attempt bigint)
        ORDER BY key
    LOOP
        UPDATE "plimsoll".leases SET max_token = r.max, renewed_ms = r.renewed
        WHERE (stream, incarnation) IN (
            -- A locked lease is being evicted. Waiting for that would delay the renewals of other streams.
            SELECT stream, incarnation FROM "plimsoll".leases
            WHERE stream = r.key AND incarnation = r.incarnation AND max_token = r.was_max FOR UPDATE SKIP LOCKED);
        CONTINUE WHEN NOT FOUND;
        UPDATE "plimsoll".writers SET oldest_attempt = r.oldest_attempt, floor = r.max, swept = now()
        WHERE (stream, incarnation) IN (
            SELECT stream, incarnation FROM "plimsoll".writers
            WHERE stream = r.key AND incarnation = r.incarnation AND oldest_attempt < r.oldest_attempt
              AND swept NOT BETWEEN now() - interval '2 s' AND now() FOR NO KEY UPDATE SKIP LOCKED);
        IF FOUND THEN
            PERFORM "plimsoll".forget_writes(r.key, r.incarnation, r.oldest_attempt);
        END IF;
        PERFORM FROM "plimsoll".progress WHERE stream = r.key FOR UPDATE;
        PERFORM "plimsoll".store_sequence(r.key, r.max);
    END LOOP;
END $$;


--
-- Name: replace_cursor(bigint, text, jsonb, jsonb); Type: FUNCTION; Schema: plimsoll; Owner: -
--

CREATE FUNCTION plimsoll.replace_cursor(key_ bigint, name_ text, old_ jsonb, new_ jsonb) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM set_config('lock_timeout', '3s', true);
    PERFORM FROM "plimsoll".cursor_leases WHERE stream = key_ AND name = name_ FOR UPDATE;
    IF old_ IS DISTINCT FROM (SELECT bookmark FROM "plimsoll".bookmarks WHERE stream = key_ AND name = name_) THEN
        RETURN false;
    END IF;
    -- A holder that was paused inside its transaction would keep the row locked.
    PERFORM "plimsoll".close_fence(hashtextextended(name_, ~key_), 200);
    PERFORM set_config('lock_timeout', '3s', true);
    PERFORM pg_advisory_xact_lock_shared(key_) WHERE new_->'position' IS DISTINCT FROM old_->'position';
    IF old_ IS DISTINCT FROM (SELECT bookmark FROM "plimsoll".bookmarks WHERE stream = key_ AND name = name_)
       OR new_->'position' IS DISTINCT FROM old_->'position'
          AND abs((new_->'position')::bigint) < (SELECT abs(trimmed) FROM "plimsoll".progress WHERE stream = key_) THEN
        RETURN false;
    END IF;
    DELETE FROM "plimsoll".cursors WHERE stream = key_ AND name = name_;
    DELETE FROM "plimsoll".cursor_leases WHERE stream = key_ AND name = name_;
    IF new_ IS NULL THEN
        DELETE FROM "plimsoll".parked WHERE stream = key_ AND cursor = name_;
        RETURN true;
    END IF;
    INSERT INTO "plimsoll".cursors VALUES (key_, name_, (new_->'position')::bigint, (new_->'term')::bigint);
    INSERT INTO "plimsoll".cursor_leases
    SELECT key_, name_, (new_->'term')::bigint, (new_#>'{lease,renewed}')::bigint, (new_#>'{lease,length}')::bigint
    WHERE new_->'lease' <> 'null';
    RETURN true;
END $$;


--
-- Name: require_beyond(regclass, integer, bigint, text); Type: FUNCTION; Schema: plimsoll; Owner: -
--

CREATE FUNCTION plimsoll.require_beyond(sequence_ regclass, sign_ integer, id bigint, what text) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF "plimsoll".value_of(sequence_, sign_)::numeric * sign_ < id::numeric * sign_ THEN
        PERFORM "plimsoll".refuse('PL001', format('sequence %s is behind %s, which has reached %s; run SELECT setval(%L, %s)',
            sequence_, what, id, sequence_, id));
    END IF;
END $$;


--
-- Name: require_durable_commits(); Type: FUNCTION; Schema: plimsoll; Owner: -
--

CREATE FUNCTION plimsoll.require_durable_commits() RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF current_setting('fsync') = 'off' THEN
        PERFORM "plimsoll".refuse('PL001', 'commits are not durable, because fsync is off; set fsync = on');
    ELSIF current_setting('synchronous_commit') = 'off'
       OR current_setting('synchronous_commit') = 'local' AND current_setting('synchronous_standby_names') <> '' THEN
        PERFORM "plimsoll".refuse('PL001', format(
            'commits are not durable, because synchronous_commit is %s; run ALTER ROLE %I SET synchronous_commit = on',
            current_setting('synchronous_commit'), session_user));
    END IF;
END $$;


--
-- Name: require_fresh_snapshots(bigint); Type: FUNCTION; Schema: plimsoll; Owner: -
--

CREATE FUNCTION plimsoll.require_fresh_snapshots(key_ bigint) RETURNS text
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF pg_is_in_recovery() THEN
        RAISE read_only_sql_transaction;
    ELSIF current_setting('transaction_isolation') IN ('repeatable read', 'serializable') THEN
        PERFORM "plimsoll".refuse('PL002', 'this transaction keeps a snapshot that may be older than the position; '
            'read the position before the transaction begins, or use READ COMMITTED');
    ELSIF NOT EXISTS (SELECT FROM "plimsoll".streams WHERE key = key_) THEN
        PERFORM "plimsoll".refuse('PL002', 'the transaction is in another database than the stream');
    END IF;
    RETURN NULL;
END $$;


--
-- Name: require_may_end(text, text); Type: FUNCTION; Schema: plimsoll; Owner: -
--

CREATE FUNCTION plimsoll.require_may_end(evictor text, holder text) RETURNS void
    LANGUAGE plpgsql
    AS $_$
BEGIN
    IF EXISTS (
        SELECT FROM pg_roles e, pg_roles h WHERE e.rolname = evictor AND h.rolname = holder AND NOT (
            has_function_privilege(e.oid, 'pg_terminate_backend(integer, bigint)', 'EXECUTE')
            AND (e.rolsuper OR NOT h.rolsuper)
            AND (pg_has_role(e.oid, h.oid, 'USAGE') OR pg_has_role(e.oid, 'pg_signal_backend', 'USAGE')))
    ) THEN
        PERFORM "plimsoll".refuse('PL001', format('role %1$I may not end the backends of role %2$I, so it could not '
            'evict a dead writer; give every writer one role that may execute pg_terminate_backend, '
            'or run GRANT pg_signal_backend TO %1$I', evictor, holder));
    END IF;
END $_$;


--
-- Name: require_ordered(regclass, integer); Type: FUNCTION; Schema: plimsoll; Owner: -
--

CREATE FUNCTION plimsoll.require_ordered(sequence_ regclass, sign_ integer) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    problem text;
BEGIN
    SELECT CASE
        WHEN seqcache > 1 THEN format('has CACHE %s, so IDs would be handed out out of order; '
            'run ALTER SEQUENCE %s CACHE 1', seqcache, sequence_)
        WHEN seqcycle THEN format('has CYCLE, so IDs would come again; run ALTER SEQUENCE %s NO CYCLE', sequence_)
        WHEN relpersistence <> 'p' THEN format('is not logged, so a crash would reset it; '
            'run ALTER SEQUENCE %s SET LOGGED', sequence_)
        WHEN seqincrement * sign_ < 0 THEN format('counts against its stream; '
            'run ALTER SEQUENCE %s INCREMENT %s', sequence_, sign_)
    END INTO problem FROM pg_sequence JOIN pg_class ON pg_class.oid = seqrelid WHERE seqrelid = sequence_;
    IF NOT FOUND OR problem IS NOT NULL THEN
        PERFORM "plimsoll".refuse('PL001', format('sequence %s %s', sequence_,
            coalesce(problem, 'is not a sequence, or was dropped; restore it')));
    END IF;
END $$;


--
-- Name: require_row(); Type: FUNCTION; Schema: plimsoll; Owner: -
--

CREATE FUNCTION plimsoll.require_row() RETURNS boolean
    LANGUAGE plpgsql
    AS $$
BEGIN
    PERFORM "plimsoll".refuse('40001', 'what it was built on has changed');
END $$;


--
-- Name: require_sound(plimsoll.streams); Type: FUNCTION; Schema: plimsoll; Owner: -
--

CREATE FUNCTION plimsoll.require_sound(s plimsoll.streams) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    first_id bigint;
    last_id bigint;
    source text := coalesce('table ' || s.source, 'its log');
BEGIN
    IF s.source IS NOT NULL THEN
        PERFORM "plimsoll".require_sound_table(s);
    END IF;
    PERFORM "plimsoll".require_ordered(s.sequence, s.sign);
    EXECUTE format(CASE s.sign WHEN 1 THEN 'SELECT min(id), max(id) FROM %s' ELSE 'SELECT max(id), min(id) FROM %s' END,
        "plimsoll".rows_of(s)) INTO first_id, last_id;
    IF sign(first_id) <> s.sign THEN
        PERFORM "plimsoll".refuse('PL001', format('%s has ID %s, which no reader would get; '
            'a stream''s IDs move away from zero, so renumber that row', source, first_id));
    END IF;
    PERFORM "plimsoll".require_beyond(s.sequence, s.sign, coalesce(last_id, 0), source);
END $$;


--
-- Name: require_sound_table(plimsoll.streams); Type: FUNCTION; Schema: plimsoll; Owner: -
--

CREATE FUNCTION plimsoll.require_sound_table(s plimsoll.streams) RETURNS void
    LANGUAGE plpgsql
    AS $_$
DECLARE
    kind "char" := (SELECT relkind FROM pg_class WHERE oid = s.source);
    unlogged regclass := (SELECT min(oid) FROM pg_class WHERE relpersistence <> 'p'
                          AND (oid = s.source OR oid IN (SELECT relid FROM pg_partition_tree(s.source))));
    problem text := CASE
        WHEN kind IS NULL THEN format('the table of stream %1$L was dropped; run SELECT "plimsoll".drop_stream(%1$L)', s.name)
        WHEN unlogged IS NOT NULL
            THEN format('table %1$s is not logged, so a crash would empty it; run ALTER TABLE %1$s SET LOGGED', unlogged)
        WHEN kind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = s.source)
            THEN format('other tables inherit from %s, and no guard would cover their rows; use partitions instead', s.source)
        -- A unique index of a partitioned table has to include the partition key.
        WHEN NOT EXISTS (SELECT FROM pg_index JOIN pg_attribute ON (attrelid, attnum) = (indrelid, indkey[0])
                         WHERE indrelid = s.source AND attname = s.id_column AND indisunique AND indisvalid
                           AND indpred IS NULL AND (indnkeyatts = 1 OR kind = 'p'))
            THEN format('each row needs an ID of its own; run CREATE UNIQUE INDEX ON %s (%I)', s.source, s.id_column)
        WHEN row_security_active(s.source)
            THEN format('row security would hide rows of table %s from readers; use a role that bypasses it', s.source)
    END;
BEGIN
    IF problem IS NOT NULL THEN
        PERFORM "plimsoll".refuse('PL001', problem);
    END IF;
END $_$;


--
-- Name: rows_of(plimsoll.streams); Type: FUNCTION; Schema: plimsoll; Owner: -
--

CREATE FUNCTION plimsoll.rows_of(s plimsoll.streams) RETURNS text
    LANGUAGE sql
    AS $$
    SELECT CASE WHEN s.source IS NULL THEN format('(SELECT id, at FROM "plimsoll".log WHERE stream = %s) r', s.key)
        ELSE format('(SELECT %I AS id, %s::timestamptz AS at FROM %s) r',
                    s.id_column, coalesce(quote_ident(s.time_column), 'NULL'), s.source) END
$$;


--
-- Name: server_state(); Type: FUNCTION; Schema: plimsoll; Owner: -
--

CREATE FUNCTION plimsoll.server_state(OUT version bigint, OUT tables bigint, OUT run bigint, OUT timeline bigint, OUT flushed bigint, OUT recovered_to bigint, OUT has_synchronous_standby boolean) RETURNS record
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF pg_is_in_recovery() THEN
        RAISE read_only_sql_transaction;
    END IF;
    SELECT v.version, v.tableoid INTO version, tables FROM "plimsoll".version v;
    run := date_part('epoch', pg_postmaster_start_time()) * 1e6;
    timeline := ('x' || left(pg_walfile_name(pg_current_wal_flush_lsn()), 8))::bit(32)::bigint;
    flushed := pg_current_wal_flush_lsn() - '0/0';
    recovered_to := pg_last_wal_replay_lsn() - '0/0';
    has_synchronous_standby := current_setting('synchronous_standby_names') <> '';
END $$;


--
-- Name: settle(bigint[], bigint[], bigint[]); Type: FUNCTION; Schema: plimsoll; Owner: -
--

CREATE FUNCTION plimsoll.settle(keys bigint[], incarnations bigint[], attempts bigint[]) RETURNS TABLE(outcome text, ids bigint[], epoch bigint)
    LANGUAGE plpgsql
    SET enable_seqscan TO 'off'
    SET jit TO 'off'
    AS $$
DECLARE
    t record;
    -- A commit whose backend was ended while it waited for the standby is visible, and may not have got there.
    must_write boolean := current_setting('synchronous_standby_names') <> '';
BEGIN
    FOR t IN
        SELECT asked.*,
               (SELECT w.ids FROM "plimsoll".writes w
                WHERE (w.stream, w.incarnation, w.attempt) = (asked.key, asked.incarnation, asked.attempt)),
               (SELECT s.epoch FROM "plimsoll".streams s WHERE s.key = asked.key)
        FROM unnest(keys, incarnations, attempts) AS asked (key, incarnation, attempt)
    LOOP
        ids := t.ids;
        epoch := t.epoch;
        IF ids IS NOT NULL THEN
            outcome := 'committed';
        ELSIF NOT pg_try_advisory_xact_lock(hashint8extended(t.attempt, t.key # t.incarnation)) THEN
            outcome := 'open';
        ELSE
            SELECT w.ids, s.epoch, CASE
                WHEN w.ids IS NOT NULL THEN 'committed'
                WHEN EXISTS (SELECT FROM "plimsoll".writers WHERE (stream, incarnation) = (t.key, t.incarnation))
                  OR EXISTS (SELECT FROM "plimsoll".departed WHERE (stream, incarnation) = (t.key, t.incarnation)) THEN 'aborted'
                ELSE 'forgotten' END
            INTO ids, epoch, outcome
            FROM "plimsoll".streams s
            LEFT JOIN "plimsoll".writes w ON (w.stream, w.incarnation, w.attempt) = (t.key, t.incarnation, t.attempt)
            WHERE s.key = t.key;
            IF outcome = 'aborted' THEN
                INSERT INTO "plimsoll".writes VALUES (t.key, t.incarnation, t.attempt, NULL) ON CONFLICT DO NOTHING;
            END IF;
        END IF;
        IF must_write AND outcome = 'committed' THEN
            PERFORM "plimsoll".flush();
            must_write := false;
        END IF;
        RETURN NEXT;
    END LOOP;
END $$;


--
-- Name: settle_tickets(bigint, bigint, bigint[], bigint[]); Type: FUNCTION; Schema: plimsoll; Owner: -
--

CREATE FUNCTION plimsoll.settle_tickets(key_ bigint, incarnation_ bigint, attempts bigint[], ids bigint[], OUT open bigint[], OUT stored bigint[], OUT epoch bigint, OUT is_member boolean, OUT gate bigint) RETURNS record
    LANGUAGE plpgsql
    AS $_$
BEGIN
    open := ARRAY(SELECT attempt FROM unnest(attempts) attempt
                  WHERE NOT pg_try_advisory_xact_lock(hashint8extended(attempt, key_ # incarnation_)));
    EXECUTE (SELECT format('SELECT ARRAY(SELECT %1$I::bigint FROM %2$s WHERE %1$I = ANY ($1))', id_column, source)
             FROM "plimsoll".streams WHERE key = key_) INTO stored USING ids;
    SELECT s.epoch, w.stream IS NOT NULL INTO epoch, is_member
    FROM "plimsoll".streams s LEFT JOIN "plimsoll".writers w ON stream = key AND incarnation = incarnation_ WHERE key = key_;
    gate := "plimsoll".gate_for(key_, incarnation_);
    -- As in `settle`, a commit of our own shows that the standby has those that came before it.
    IF stored <> '{}' AND current_setting('synchronous_standby_names') <> '' THEN
        PERFORM "plimsoll".flush();
    END IF;
END $_$;


--
-- Name: store_sequence(bigint, bigint); Type: FUNCTION; Schema: plimsoll; Owner: -
--

CREATE FUNCTION plimsoll.store_sequence(key_ bigint, vouched bigint) RETURNS void
    LANGUAGE plpgsql
    AS $$
DECLARE
    s record;
BEGIN
    PERFORM "plimsoll".require_durable_commits();
    SELECT sequence, sign, seen INTO s FROM "plimsoll".streams JOIN "plimsoll".progress ON stream = key WHERE key = key_;
    PERFORM "plimsoll".require_beyond(s.sequence, s.sign, greatest(abs(s.seen), abs(vouched)) * s.sign, 'its stream');
    UPDATE "plimsoll".progress
    SET seen = "plimsoll".value_of(s.sequence, s.sign), lsn = pg_current_wal_insert_lsn(), run = pg_postmaster_start_time()
    WHERE stream = key_;
END $$;


--
-- Name: take(bigint, bigint, bigint, integer, bigint[], text, boolean); Type: FUNCTION; Schema: plimsoll; Owner: -
--

CREATE FUNCTION plimsoll.take(key_ bigint, incarnation_ bigint, attempt_ bigint, count_ integer, reserved bigint[], ordering_key text, reserving boolean, OUT ids bigint[], OUT epoch bigint, OUT writer text, OUT role text, OUT xid xid) RETURNS record
    LANGUAGE plpgsql
    AS $$
DECLARE
    w record;
    is_settled boolean := false;
    is_ordered boolean;
BEGIN
    -- A condition costs far less than a PERFORM, so the usual case gets by without one.
    IF NOT (current_setting('synchronous_commit') = 'on' AND current_setting('fsync') = 'on'
            AND pg_try_advisory_xact_lock_shared(key_ # incarnation_)
            AND pg_try_advisory_xact_lock(hashint8extended(attempt_, key_ # incarnation_))) THEN
        PERFORM "plimsoll".require_durable_commits(), pg_advisory_xact_lock_shared(key_ # incarnation_),
                pg_advisory_xact_lock(hashint8extended(attempt_, key_ # incarnation_));
    END IF;
    -- An older snapshot may show a writer that has gone. Locking its row fails if it has.
    IF current_setting('transaction_isolation') IN ('repeatable read', 'serializable') THEN
        PERFORM FROM "plimsoll".writers WHERE stream = key_ AND incarnation = incarnation_ FOR KEY SHARE;
        IF NOT FOUND THEN
            PERFORM "plimsoll".refuse('40001', 'the writer is not in the roster as of this transaction''s snapshot');
        END IF;
    END IF;
    SELECT sequence, sign, floor, writers.name, writers.role INTO w
    FROM "plimsoll".streams LEFT JOIN "plimsoll".writers ON stream = key AND incarnation = incarnation_ WHERE key = key_;
    IF NOT FOUND THEN
        PERFORM "plimsoll".refuse('PL002', 'the transaction is in another database than the stream');
    ELSIF w.name IS NULL THEN
        RETURN;
    END IF;
    writer := w.name;
    role := w.role;

    -- Before the IDs, or the later of two writes could hold the lower one.
    IF ordering_key IS NOT NULL THEN
        PERFORM pg_advisory_xact_lock(hashtextextended(ordering_key, key_));
    END IF;
    ids := reserved;
    IF ids IS NULL THEN
        ids := ARRAY[nextval(w.sequence)];
        IF count_ > 1 THEN
            ids := ids || ARRAY(SELECT nextval(w.sequence) FROM generate_series(2, count_));
        END IF;
        IF ids[1] * w.sign <= w.floor * w.sign THEN
            PERFORM "plimsoll".refuse('PL001', format('sequence %s has gone back to %s; run `plimsoll new-history`',
                w.sequence, ids[1]));
        END IF;
    END IF;
    IF reserving THEN
        -- A commit that wrote nothing would not make the values durable.
        INSERT INTO "plimsoll".reservations VALUES (key_, incarnation_, attempt_, ids[1]);
    ELSE
        INSERT INTO "plimsoll".writes VALUES (key_, incarnation_, attempt_, ids) ON CONFLICT DO NOTHING RETURNING xmin INTO xid;
        is_settled := NOT FOUND;
    END IF;

    -- A later snapshot: the epoch must be newer than the values. And had the row that rules this write out been
    -- swept before the insert, `oldest_attempt` shows it by now.
    SELECT streams.epoch, is_settled OR attempt_ < oldest_attempt, seqcache = 1 AND NOT seqcycle
    INTO epoch, is_settled, is_ordered
    FROM "plimsoll".streams JOIN "plimsoll".writers ON stream = key JOIN pg_sequence ON seqrelid = sequence
    WHERE key = key_ AND incarnation = incarnation_;
    IF is_settled THEN
        PERFORM "plimsoll".refuse('PL002', 'the write has been committed or given up already');
    ELSIF NOT is_ordered THEN
        PERFORM "plimsoll".require_ordered(w.sequence, w.sign);
    END IF;
END $$;


--
-- Name: take_for_script(bigint, bigint, bigint, integer); Type: FUNCTION; Schema: plimsoll; Owner: -
--

CREATE FUNCTION plimsoll.take_for_script(key_ bigint, incarnation_ bigint, attempt_ bigint, count_ integer, OUT ids bigint[], OUT epoch bigint) RETURNS record
    LANGUAGE plpgsql
    AS $$
DECLARE
    taken record := "plimsoll".take(key_, incarnation_, attempt_, count_, NULL, NULL, false);
BEGIN
    ids := taken.ids;
    epoch := taken.epoch;
    IF ids IS NULL THEN
        PERFORM "plimsoll".refuse('PL004', 'the writer was evicted');
    END IF;
END $$;


--
-- Name: take_for_user(bigint, bigint, bigint, integer, bigint[], text); Type: FUNCTION; Schema: plimsoll; Owner: -
--

CREATE FUNCTION plimsoll.take_for_user(key_ bigint, incarnation_ bigint, attempt_ bigint, count_ integer, reserved bigint[], ordering_key text) RETURNS text
    LANGUAGE plpgsql
    AS $$
DECLARE
    taken record := "plimsoll".take(key_, incarnation_, attempt_, count_, reserved, ordering_key, false);
    held text := 'plimsoll_ids.s' || to_hex(key_);
    ranges int8multirange;
    is_shown boolean;
BEGIN
    IF taken.ids IS NULL THEN
        RETURN NULL;
    ELSIF taken.role <> session_user THEN
        PERFORM "plimsoll".require_may_end(taken.role, session_user);
    END IF;
    -- Rolling back to a savepoint drops the fence. Only a guard notices if the IDs are used after that.
    IF taken.xid <> pg_current_xact_id()::xid THEN
        PERFORM "plimsoll".refuse('PL002', 'IDs cannot be taken inside a savepoint, since rolling back to it would '
            'leave them unfenced; take them before the savepoint, or adopt the table so that a guard checks them')
        FROM "plimsoll".streams WHERE key = key_ AND NOT guarded;
    END IF;
    -- The guard reads this setting. Like the locks, it is undone with a savepoint.
    IF cardinality(taken.ids) = 1 THEN
        ranges := int8multirange(int8range(taken.ids[1], taken.ids[1], '[]'));
    ELSE
        ranges := (SELECT range_agg(int8range(id, id, '[]')) FROM unnest(taken.ids) id);
    END IF;
    held := set_config(held, (coalesce(nullif(current_setting(held, true), ''), '{}')::int8multirange + ranges)::text, true);
    is_shown := pg_try_advisory_xact_lock_shared(~key_ # abs(taken.ids[1]));
    RETURN to_json(taken.ids);
END $$;


--
-- Name: trim(bigint, bigint, boolean); Type: FUNCTION; Schema: plimsoll; Owner: -
--

CREATE FUNCTION plimsoll."trim"(key_ bigint, through bigint, force boolean) RETURNS bigint
    LANGUAGE plpgsql
    AS $_$
DECLARE
    s "plimsoll".streams;
    after bigint;
    deleted bigint;
BEGIN
    PERFORM pg_advisory_xact_lock(key_);
    -- New cursors wait for this transaction.
    PERFORM set_config('lock_timeout', '1s', true);
    SELECT * INTO s FROM "plimsoll".streams WHERE key = key_;
    SELECT trimmed INTO after FROM "plimsoll".progress WHERE stream = key_;
    IF abs(through) <= abs(after) THEN
        RETURN 0;
    ELSIF NOT force AND EXISTS (SELECT FROM "plimsoll".cursors WHERE stream = key_ AND abs(position) < abs(through)) THEN
        RETURN NULL;
    END IF;
    EXECUTE CASE WHEN s.source IS NULL THEN 'DELETE FROM "plimsoll".log WHERE stream = $3 AND ' || "plimsoll".page_of('id', s.sign)
                 ELSE format('DELETE FROM %s WHERE %s', s.source, "plimsoll".page_of(s.id_column, s.sign)) END
    USING after, through, key_;
    GET DIAGNOSTICS deleted = ROW_COUNT;
    DELETE FROM "plimsoll".idempotency_keys
    WHERE stream = key_ AND last_id BETWEEN least(after, through) AND greatest(after, through);
    UPDATE "plimsoll".progress SET trimmed = through WHERE stream = key_;
    RETURN deleted;
EXCEPTION WHEN lock_not_available THEN
    PERFORM "plimsoll".refuse('PL006', 'another transaction has locked the next rows to trim; trim again when it has ended');
END $_$;


--
-- Name: value_if_readable(regclass, integer); Type: FUNCTION; Schema: plimsoll; Owner: -
--

CREATE FUNCTION plimsoll.value_if_readable(sequence_ regclass, sign_ integer) RETURNS bigint
    LANGUAGE plpgsql
    SET lock_timeout TO '200ms'
    AS $$
BEGIN
    RETURN "plimsoll".value_of(sequence_, sign_);
EXCEPTION WHEN OTHERS THEN
    RETURN NULL;
END $$;


--
-- Name: value_of(regclass, integer); Type: FUNCTION; Schema: plimsoll; Owner: -
--

CREATE FUNCTION plimsoll.value_of(sequence_ regclass, sign_ integer) RETURNS bigint
    LANGUAGE plpgsql
    AS $_$
DECLARE
    value bigint := pg_sequence_last_value(sequence_);
BEGIN
    IF value IS NULL THEN
        EXECUTE format('SELECT last_value - CASE WHEN is_called THEN 0 ELSE $1 END FROM %s', sequence_)
            INTO value USING sign_;
    END IF;
    RETURN value;
END $_$;


--
-- Name: void_ticket(bigint, bigint, bigint); Type: FUNCTION; Schema: plimsoll; Owner: -
--

CREATE FUNCTION plimsoll.void_ticket(key_ bigint, incarnation_ bigint, attempt_ bigint) RETURNS boolean
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF NOT pg_try_advisory_xact_lock(hashint8extended(attempt_, key_ # incarnation_)) THEN
        RETURN false;
    END IF;
    INSERT INTO "plimsoll".writes VALUES (key_, incarnation_, attempt_, NULL) ON CONFLICT DO NOTHING;
    PERFORM "plimsoll".move_gate(), "plimsoll".flush();
    RETURN true;
END $$;


--
-- Name: advisory_locks; Type: VIEW; Schema: plimsoll; Owner: -
--

CREATE VIEW plimsoll.advisory_locks AS
 SELECT (((pg_locks.classid)::bigint << 32) | (pg_locks.objid)::bigint) AS lock,
    (pg_locks.mode = 'ShareLock'::text) AS shared,
    pg_locks.pid,
    pg_locks.virtualtransaction
   FROM pg_locks
  WHERE ((pg_locks.locktype = 'advisory'::text) AND (pg_locks.objsubid = 1) AND pg_locks.granted AND (pg_locks.database = ( SELECT pg_database.oid
           FROM pg_database
          WHERE (pg_database.datname = current_database()))));


--
-- Name: cursor_leases; Type: TABLE; Schema: plimsoll; Owner: -
--

CREATE TABLE plimsoll.cursor_leases (
    stream bigint NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    term bigint NOT NULL,
    renewed_ms bigint NOT NULL,
    lease_ms bigint NOT NULL
);


--
-- Name: cursors; Type: TABLE; Schema: plimsoll; Owner: -
--

CREATE TABLE plimsoll.cursors (
    stream bigint NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    "position" bigint NOT NULL,
    term bigint NOT NULL
)
WITH (fillfactor='20');


--
-- Name: bookmarks; Type: VIEW; Schema: plimsoll; Owner: -
--

CREATE VIEW plimsoll.bookmarks AS
 SELECT cursors.stream,
    cursors.name,
    jsonb_build_object('position', cursors."position", 'term', cursors.term, 'lease',
        CASE
            WHEN (cursor_leases.lease_ms IS NOT NULL) THEN jsonb_build_object('renewed', cursor_leases.renewed_ms, 'length', cursor_leases.lease_ms)
            ELSE NULL::jsonb
        END) AS bookmark
   FROM (plimsoll.cursors
     LEFT JOIN plimsoll.cursor_leases USING (stream, name, term));


--
-- Name: departed; Type: TABLE; Schema: plimsoll; Owner: -
--

CREATE TABLE plimsoll.departed (
    stream bigint NOT NULL,
    incarnation bigint NOT NULL,
    at timestamp with time zone DEFAULT now() NOT NULL
);


--
-- Name: gate; Type: SEQUENCE; Schema: plimsoll; Owner: -
--

CREATE SEQUENCE plimsoll.gate
    START WITH -9223372036854775808
    INCREMENT BY 1
    MINVALUE -9223372036854775808
    NO MAXVALUE
    CACHE 1;


--
-- Name: idempotency_keys; Type: TABLE; Schema: plimsoll; Owner: -
--

CREATE TABLE plimsoll.idempotency_keys (
    stream bigint NOT NULL,
    key text NOT NULL COLLATE pg_catalog."C",
    digest bytea NOT NULL,
    incarnation bigint NOT NULL,
    last_id bigint NOT NULL,
    ids bigint[] NOT NULL
);


--
-- Name: ids_17274759cb50bddc; Type: SEQUENCE; Schema: plimsoll; Owner: -
--

CREATE SEQUENCE plimsoll.ids_17274759cb50bddc
    START WITH -2
    INCREMENT BY -1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: ids_19add34980ab4063; Type: SEQUENCE; Schema: plimsoll; Owner: -
--

CREATE SEQUENCE plimsoll.ids_19add34980ab4063
    START WITH 2
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: ids_21bd4ab96eaa2466; Type: SEQUENCE; Schema: plimsoll; Owner: -
--

CREATE SEQUENCE plimsoll.ids_21bd4ab96eaa2466
    START WITH 2
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: leases; Type: TABLE; Schema: plimsoll; Owner: -
--

CREATE TABLE plimsoll.leases (
    stream bigint NOT NULL,
    incarnation bigint NOT NULL,
    name text NOT NULL,
    max_token bigint NOT NULL,
    renewed_ms bigint NOT NULL,
    lease_ms bigint NOT NULL
)
WITH (fillfactor='20');


--
-- Name: log; Type: TABLE; Schema: plimsoll; Owner: -
--

CREATE TABLE plimsoll.log (
    stream bigint NOT NULL,
    id bigint NOT NULL,
    incarnation bigint NOT NULL,
    at timestamp with time zone DEFAULT now() NOT NULL,
    writer text NOT NULL,
    data bytea NOT NULL
);


--
-- Name: reservations; Type: TABLE; Schema: plimsoll; Owner: -
--

CREATE TABLE plimsoll.reservations (
    stream bigint NOT NULL,
    incarnation bigint NOT NULL,
    attempt bigint NOT NULL,
    first_id bigint NOT NULL,
    at timestamp with time zone DEFAULT now() NOT NULL
);


--
-- Name: writers; Type: TABLE; Schema: plimsoll; Owner: -
--

CREATE TABLE plimsoll.writers (
    stream bigint NOT NULL,
    incarnation bigint NOT NULL,
    name text NOT NULL,
    role text DEFAULT SESSION_USER NOT NULL,
    floor bigint NOT NULL,
    oldest_attempt bigint DEFAULT 0 NOT NULL,
    swept timestamp with time zone DEFAULT now() NOT NULL
);


--
-- Name: writes; Type: TABLE; Schema: plimsoll; Owner: -
--

CREATE TABLE plimsoll.writes (
    stream bigint NOT NULL,
    incarnation bigint NOT NULL,
    attempt bigint NOT NULL,
    ids bigint[]
);


--
-- Name: open_writes; Type: VIEW; Schema: plimsoll; Owner: -
--

CREATE VIEW plimsoll.open_writes AS
 WITH locks AS MATERIALIZED (
         SELECT advisory_locks.lock,
            advisory_locks.shared,
            advisory_locks.pid,
            advisory_locks.virtualtransaction
           FROM plimsoll.advisory_locks
          WHERE advisory_locks.shared
        )
 SELECT streams.key,
    writers.incarnation,
    COALESCE(((id.lock # (~ streams.key)) * streams.sign), (leases.max_token + streams.sign)) AS id,
    fence.pid,
        CASE
            WHEN (fence.pid IS NULL) THEN plimsoll.prepared_name(fence.virtualtransaction)
            ELSE NULL::text
        END AS prepared,
    COALESCE(( SELECT a.xact_start
           FROM pg_stat_activity a
          WHERE (a.pid = fence.pid)), ( SELECT p.prepared
           FROM pg_prepared_xacts p
          WHERE (p.gid = plimsoll.prepared_name(fence.virtualtransaction))), now()) AS since
   FROM ((((plimsoll.streams
     JOIN plimsoll.writers ON ((writers.stream = streams.key)))
     JOIN plimsoll.leases USING (stream, incarnation))
     JOIN locks fence ON ((fence.lock = (streams.key # writers.incarnation))))
     LEFT JOIN locks id ON (((id.virtualtransaction = fence.virtualtransaction) AND (((id.lock # (~ streams.key)) >= 1) AND ((id.lock # (~ streams.key)) <= COALESCE(abs(plimsoll.value_if_readable(streams.sequence, streams.sign)), ((1)::bigint << 48)))))))
UNION ALL
 SELECT r.stream AS key,
    r.incarnation,
    r.first_id AS id,
    NULL::integer AS pid,
    NULL::text AS prepared,
    r.at AS since
   FROM (plimsoll.reservations r
     JOIN plimsoll.writers USING (stream, incarnation))
  WHERE ((r.attempt >= writers.oldest_attempt) AND (NOT (EXISTS ( SELECT
           FROM plimsoll.writes w
          WHERE ((w.stream = r.stream) AND (w.incarnation = r.incarnation) AND (w.attempt = r.attempt))))));


--
-- Name: parked; Type: TABLE; Schema: plimsoll; Owner: -
--

CREATE TABLE plimsoll.parked (
    stream bigint NOT NULL,
    cursor text NOT NULL COLLATE pg_catalog."C",
    id bigint NOT NULL,
    incarnation bigint NOT NULL,
    writer text NOT NULL,
    data bytea NOT NULL,
    error text NOT NULL
);


--
-- Name: progress; Type: TABLE; Schema: plimsoll; Owner: -
--

CREATE TABLE plimsoll.progress (
    stream bigint NOT NULL,
    seen bigint NOT NULL,
    trimmed bigint DEFAULT 0 NOT NULL,
    lsn pg_lsn,
    run timestamp with time zone
)
WITH (fillfactor='20');


--
-- Name: room_auth; Type: TABLE; Schema: plimsoll; Owner: -
--

CREATE TABLE plimsoll.room_auth (
    room bigint NOT NULL,
    number bigint NOT NULL,
    cites text NOT NULL
);


--
-- Name: room_events; Type: TABLE; Schema: plimsoll; Owner: -
--

CREATE TABLE plimsoll.room_events (
    room bigint NOT NULL,
    stream bigint NOT NULL,
    at_ms bigint NOT NULL,
    id bigint NOT NULL,
    number bigint NOT NULL,
    state bigint,
    is_state bigint NOT NULL,
    event_id text NOT NULL COLLATE pg_catalog."C",
    json text NOT NULL
);


--
-- Name: room_groups; Type: TABLE; Schema: plimsoll; Owner: -
--

CREATE TABLE plimsoll.room_groups (
    room bigint NOT NULL,
    id bigint NOT NULL,
    parent bigint,
    clock bigint NOT NULL,
    last_use bigint NOT NULL,
    version bigint DEFAULT 0 NOT NULL,
    is_retired bigint DEFAULT 0 NOT NULL,
    CONSTRAINT room_groups_check CHECK ((parent < id))
);


--
-- Name: room_resolutions; Type: TABLE; Schema: plimsoll; Owner: -
--

CREATE TABLE plimsoll.room_resolutions (
    room bigint NOT NULL,
    id bigint NOT NULL,
    digest text NOT NULL,
    state bigint NOT NULL
);


--
-- Name: room_state; Type: TABLE; Schema: plimsoll; Owner: -
--

CREATE TABLE plimsoll.room_state (
    room bigint NOT NULL,
    id bigint NOT NULL,
    number bigint NOT NULL,
    type text NOT NULL,
    state_key text NOT NULL,
    event_id text NOT NULL
);


--
-- Name: room_tables; Type: TABLE; Schema: plimsoll; Owner: -
--

CREATE TABLE plimsoll.room_tables (
    stream bigint NOT NULL,
    stage bigint NOT NULL,
    name text NOT NULL,
    room_column text NOT NULL
);


--
-- Name: room_tombstones; Type: TABLE; Schema: plimsoll; Owner: -
--

CREATE TABLE plimsoll.room_tombstones (
    key bigint NOT NULL,
    stream bigint NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    stage bigint NOT NULL,
    resume bigint NOT NULL,
    deleted bigint NOT NULL,
    expected bigint NOT NULL
);


--
-- Name: rooms; Type: TABLE; Schema: plimsoll; Owner: -
--

CREATE TABLE plimsoll.rooms (
    key bigint NOT NULL,
    stream bigint NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    hop_limit bigint NOT NULL,
    last bigint NOT NULL,
    head text NOT NULL,
    waiting bigint DEFAULT 0 NOT NULL,
    layout bigint DEFAULT 0 NOT NULL,
    horizon bigint DEFAULT 0 NOT NULL,
    settled bigint DEFAULT 0 NOT NULL,
    chore bigint DEFAULT 0 NOT NULL,
    expire_through bigint,
    expire_ms bigint,
    expire_force bigint
);


--
-- Name: rosters; Type: VIEW; Schema: plimsoll; Owner: -
--

CREATE VIEW plimsoll.rosters AS
 SELECT streams.key,
    jsonb_build_object('key', streams.key, 'history', streams.history, 'sign', streams.sign, 'epoch', streams.epoch, 'seen', progress.seen, 'lsn',
        CASE
            WHEN (progress.run = pg_postmaster_start_time()) THEN (progress.lsn - '0/0'::pg_lsn)
            ELSE NULL::numeric
        END, 'now', plimsoll.now_ms(), 'members', ARRAY( SELECT jsonb_build_object('incarnation', l.incarnation, 'name', l.name, 'max', l.max_token, 'renewed', l.renewed_ms, 'length', l.lease_ms) AS jsonb_build_object
           FROM plimsoll.leases l
          WHERE (l.stream = streams.key))) AS roster
   FROM (plimsoll.streams
     JOIN plimsoll.progress ON ((progress.stream = streams.key)));


--
-- Name: version; Type: TABLE; Schema: plimsoll; Owner: -
--

CREATE TABLE plimsoll.version (
    version integer
);


--
-- Name: invoices; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.invoices (
    id bigint NOT NULL,
    item text
);


--
-- Name: invoices_id_seq; Type: SEQUENCE; Schema: public; Owner: -
--

CREATE SEQUENCE public.invoices_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: invoices_id_seq; Type: SEQUENCE OWNED BY; Schema: public; Owner: -
--

ALTER SEQUENCE public.invoices_id_seq OWNED BY public.invoices.id;


--
-- Name: invoices id; Type: DEFAULT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.invoices ALTER COLUMN id SET DEFAULT nextval('public.invoices_id_seq'::regclass);


--
-- Data for Name: cursor_leases; Type: TABLE DATA; Schema: plimsoll; Owner: -
--

COPY plimsoll.cursor_leases (stream, name, term, renewed_ms, lease_ms) FROM stdin;
\.


--
-- Data for Name: cursors; Type: TABLE DATA; Schema: plimsoll; Owner: -
--

COPY plimsoll.cursors (stream, name, "position", term) FROM stdin;
1850367334563922019	mailer	4	87507490201457
\.


--
-- Data for Name: departed; Type: TABLE DATA; Schema: plimsoll; Owner: -
--

COPY plimsoll.departed (stream, incarnation, at) FROM stdin;
7998946624031270299	1	2026-12-25 22:33:00.086511+00
1668380637952785884	1	2026-12-25 22:33:00.24113+00
2431181534135985254	1	2026-12-25 22:33:00.3363+00
\.


--
-- Data for Name: idempotency_keys; Type: TABLE DATA; Schema: plimsoll; Owner: -
--

COPY plimsoll.idempotency_keys (stream, key, digest, incarnation, last_id, ids) FROM stdin;
1850367334563922019	request-1	\\x687ca73f6a92430e0f1dee00cb2b21186ebf52cdc778cd1f625bfb4cfa487cf0	1	5	{5}
\.


--
-- Data for Name: leases; Type: TABLE DATA; Schema: plimsoll; Owner: -
--

COPY plimsoll.leases (stream, incarnation, name, max_token, renewed_ms, lease_ms) FROM stdin;
1850367334563922019	1	api-1	4	1798237980152	10000
\.


--
-- Data for Name: log; Type: TABLE DATA; Schema: plimsoll; Owner: -
--

COPY plimsoll.log (stream, id, incarnation, at, writer, data) FROM stdin;
1850367334563922019	3	1	2026-12-25 22:33:00.131458+00	api-1	\\x706f69736f6e
1850367334563922019	4	1	2026-12-25 22:33:00.131458+00	api-1	\\x00ff
1850367334563922019	5	1	2026-12-25 22:33:00.205498+00	api-1	\\x6f6e6365
1850367334563922019	7	1	2026-12-25 22:33:00.21289+00	api-1	\\x626568696e6420616e206f70656e204944
1668380637952785884	-2	1	2026-12-25 22:33:00.236148+00	importer	\\x6f6c646572
1668380637952785884	-3	1	2026-12-25 22:33:00.236148+00	importer	\\x6f6c64657374
\.


--
-- Data for Name: parked; Type: TABLE DATA; Schema: plimsoll; Owner: -
--

COPY plimsoll.parked (stream, cursor, id, incarnation, writer, data, error) FROM stdin;
1850367334563922019	mailer	3	1	api-1	\\x706f69736f6e	no such user
\.


--
-- Data for Name: progress; Type: TABLE DATA; Schema: plimsoll; Owner: -
--

COPY plimsoll.progress (stream, seen, trimmed, lsn, run) FROM stdin;
7998946624031270299	1	0	0/1783948	2026-12-25 22:32:59.105714+00
1850367334563922019	4	2	0/1785500	2026-12-25 22:32:59.105714+00
1668380637952785884	-3	0	0/1787D98	2026-12-25 22:32:59.105714+00
2431181534135985254	6	0	0/178C418	2026-12-25 22:32:59.105714+00
\.


--
-- Data for Name: reservations; Type: TABLE DATA; Schema: plimsoll; Owner: -
--

COPY plimsoll.reservations (stream, incarnation, attempt, first_id, at) FROM stdin;
1850367334563922019	1	3	6	2026-12-25 22:33:00.209658+00
\.


--
-- Data for Name: room_auth; Type: TABLE DATA; Schema: plimsoll; Owner: -
--

COPY plimsoll.room_auth (room, number, cites) FROM stdin;
269699375318961	1	
269699375318961	2	
269699375318961	3	
114950515545780	1	
\.


--
-- Data for Name: room_events; Type: TABLE DATA; Schema: plimsoll; Owner: -
--

COPY plimsoll.room_events (room, stream, at_ms, id, number, state, is_state, event_id, json) FROM stdin;
269699375318961	2431181534135985254	1798237980264	2	1	1	1	$cdec11ff4245ac3cbf19a51bcd813a88f9d3b78d	{"event_id":"$cdec11ff4245ac3cbf19a51bcd813a88f9d3b78d","type":"topic","state_key":"","sender":"ada","content":"Engines","prev_events":[],"auth_events":[],"origin_server_ts":1798237980264}
269699375318961	2431181534135985254	1798237980285	3	2	2	1	$24b8ab163cf110ebed2888c79a2eeafd152f480f	{"event_id":"$24b8ab163cf110ebed2888c79a2eeafd152f480f","type":"member","state_key":"ada","sender":"ada","content":"joined","prev_events":["$cdec11ff4245ac3cbf19a51bcd813a88f9d3b78d"],"auth_events":[],"origin_server_ts":1798237980284}
269699375318961	2431181534135985254	1798237980292	4	3	3	1	$fork	{"event_id":"$fork","type":"topic","state_key":"","sender":"bob","content":"Looms","prev_events":["$cdec11ff4245ac3cbf19a51bcd813a88f9d3b78d"],"auth_events":[],"origin_server_ts":0}
269699375318961	2431181534135985254	1798237980302	5	4	4	0	$8a9724bea9d61aa508a8267024e6080bbf91164e	{"event_id":"$8a9724bea9d61aa508a8267024e6080bbf91164e","type":"text","sender":"ada","content":"Hello","prev_events":["$24b8ab163cf110ebed2888c79a2eeafd152f480f","$fork"],"auth_events":[],"origin_server_ts":1798237980301}
\.


--
-- Data for Name: room_groups; Type: TABLE DATA; Schema: plimsoll; Owner: -
--

COPY plimsoll.room_groups (room, id, parent, clock, last_use, version, is_retired) FROM stdin;
269699375318961	1	\N	0	1	0	0
269699375318961	2	1	0	2	0	0
269699375318961	3	1	0	3	0	0
269699375318961	4	2	0	4	0	0
114950515545780	1	\N	0	1	0	0
\.


--
-- Data for Name: room_resolutions; Type: TABLE DATA; Schema: plimsoll; Owner: -
--

COPY plimsoll.room_resolutions (room, id, digest, state) FROM stdin;
269699375318961	3	a521c6ad194fae9d59d84a758f3e92cb	4
\.


--
-- Data for Name: room_state; Type: TABLE DATA; Schema: plimsoll; Owner: -
--

COPY plimsoll.room_state (room, id, number, type, state_key, event_id) FROM stdin;
269699375318961	1	1	topic		$cdec11ff4245ac3cbf19a51bcd813a88f9d3b78d
269699375318961	2	2	member	ada	$24b8ab163cf110ebed2888c79a2eeafd152f480f
269699375318961	3	3	topic		$fork
269699375318961	4	3	topic		$fork
114950515545780	1	1	topic		$cdb0712b9d9db72c5918665c6811a25f1821fed1
\.


--
-- Data for Name: room_tables; Type: TABLE DATA; Schema: plimsoll; Owner: -
--

COPY plimsoll.room_tables (stream, stage, name, room_column) FROM stdin;
\.


--
-- Data for Name: room_tombstones; Type: TABLE DATA; Schema: plimsoll; Owner: -
--

COPY plimsoll.room_tombstones (key, stream, name, stage, resume, deleted, expected) FROM stdin;
114950515545780	2431181534135985254	doomed	0	9223372036854775807	1	5
\.


--
-- Data for Name: rooms; Type: TABLE DATA; Schema: plimsoll; Owner: -
--

COPY plimsoll.rooms (key, stream, name, hop_limit, last, head, waiting, layout, horizon, settled, chore, expire_through, expire_ms, expire_force) FROM stdin;
269699375318961	2431181534135985254	lobby	100	4	{"last":4,"last_group":4,"state":4,"tips":[{"number":4,"state":4,"event":{"number":4,"id":"$8a9724bea9d61aa508a8267024e6080bbf91164e"}}]}	0	0	0	0	0	\N	10000000000000	0
\.


--
-- Data for Name: streams; Type: TABLE DATA; Schema: plimsoll; Owner: -
--

COPY plimsoll.streams (key, name, history, sign, sequence, epoch, source, id_column, time_column, guarded) FROM stdin;
7998946624031270299	invoices	11153775114738	1	public.invoices_id_seq	2	public.invoices	id	\N	t
1850367334563922019	orders	280480735252043	1	plimsoll.ids_19add34980ab4063	1	\N	\N	\N	f
1668380637952785884	backfill	274607494531943	-1	plimsoll.ids_17274759cb50bddc	2	\N	\N	\N	f
2431181534135985254	chat	121955334532000	1	plimsoll.ids_21bd4ab96eaa2466	2	\N	\N	\N	f
\.


--
-- Data for Name: version; Type: TABLE DATA; Schema: plimsoll; Owner: -
--

COPY plimsoll.version (version) FROM stdin;
2
\.


--
-- Data for Name: writers; Type: TABLE DATA; Schema: plimsoll; Owner: -
--

COPY plimsoll.writers (stream, incarnation, name, role, floor, oldest_attempt, swept) FROM stdin;
1850367334563922019	1	api-1	app	1	0	2026-12-25 22:33:00.119276+00
\.


--
-- Data for Name: writes; Type: TABLE DATA; Schema: plimsoll; Owner: -
--

COPY plimsoll.writes (stream, incarnation, attempt, ids) FROM stdin;
1850367334563922019	1	1	{2,3,4}
1850367334563922019	1	2	{5}
1850367334563922019	1	4	{7}
1668380637952785884	1	1	{-2,-3}
2431181534135985254	1	1	{2}
2431181534135985254	1	2	{3}
2431181534135985254	1	3	{4}
2431181534135985254	1	4	{5}
2431181534135985254	1	5	{6}
\.


--
-- Data for Name: invoices; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.invoices (id, item) FROM stdin;
1	rope
\.


--
-- Name: gate; Type: SEQUENCE SET; Schema: plimsoll; Owner: -
--

SELECT pg_catalog.setval('plimsoll.gate', 5265939909487619805, true);


--
-- Name: ids_17274759cb50bddc; Type: SEQUENCE SET; Schema: plimsoll; Owner: -
--

SELECT pg_catalog.setval('plimsoll.ids_17274759cb50bddc', -3, true);


--
-- Name: ids_19add34980ab4063; Type: SEQUENCE SET; Schema: plimsoll; Owner: -
--

SELECT pg_catalog.setval('plimsoll.ids_19add34980ab4063', 7, true);


--
-- Name: ids_21bd4ab96eaa2466; Type: SEQUENCE SET; Schema: plimsoll; Owner: -
--

SELECT pg_catalog.setval('plimsoll.ids_21bd4ab96eaa2466', 6, true);


--
-- Name: invoices_id_seq; Type: SEQUENCE SET; Schema: public; Owner: -
--

SELECT pg_catalog.setval('public.invoices_id_seq', 1, true);


--
-- Name: cursor_leases cursor_leases_pkey; Type: CONSTRAINT; Schema: plimsoll; Owner: -
--

ALTER TABLE ONLY plimsoll.cursor_leases
    ADD CONSTRAINT cursor_leases_pkey PRIMARY KEY (stream, name);


--
-- Name: cursors cursors_pkey; Type: CONSTRAINT; Schema: plimsoll; Owner: -
--

ALTER TABLE ONLY plimsoll.cursors
    ADD CONSTRAINT cursors_pkey PRIMARY KEY (stream, name);


--
-- Name: departed departed_pkey; Type: CONSTRAINT; Schema: plimsoll; Owner: -
--

ALTER TABLE ONLY plimsoll.departed
    ADD CONSTRAINT departed_pkey PRIMARY KEY (stream, incarnation);


--
-- Name: idempotency_keys idempotency_keys_pkey; Type: CONSTRAINT; Schema: plimsoll; Owner: -
--

ALTER TABLE ONLY plimsoll.idempotency_keys
    ADD CONSTRAINT idempotency_keys_pkey PRIMARY KEY (stream, key);


--
-- Name: leases leases_pkey; Type: CONSTRAINT; Schema: plimsoll; Owner: -
--

ALTER TABLE ONLY plimsoll.leases
    ADD CONSTRAINT leases_pkey PRIMARY KEY (stream, incarnation);


--
-- Name: log log_pkey; Type: CONSTRAINT; Schema: plimsoll; Owner: -
--

ALTER TABLE ONLY plimsoll.log
    ADD CONSTRAINT log_pkey PRIMARY KEY (stream, id);


--
-- Name: parked parked_pkey; Type: CONSTRAINT; Schema: plimsoll; Owner: -
--

ALTER TABLE ONLY plimsoll.parked
    ADD CONSTRAINT parked_pkey PRIMARY KEY (stream, cursor, id);


--
-- Name: progress progress_pkey; Type: CONSTRAINT; Schema: plimsoll; Owner: -
--

ALTER TABLE ONLY plimsoll.progress
    ADD CONSTRAINT progress_pkey PRIMARY KEY (stream);


--
-- Name: reservations reservations_pkey; Type: CONSTRAINT; Schema: plimsoll; Owner: -
--

ALTER TABLE ONLY plimsoll.reservations
    ADD CONSTRAINT reservations_pkey PRIMARY KEY (stream, incarnation, attempt);


--
-- Name: room_auth room_auth_pkey; Type: CONSTRAINT; Schema: plimsoll; Owner: -
--

ALTER TABLE ONLY plimsoll.room_auth
    ADD CONSTRAINT room_auth_pkey PRIMARY KEY (room, number);


--
-- Name: room_events room_events_event_id_room_key; Type: CONSTRAINT; Schema: plimsoll; Owner: -
--

ALTER TABLE ONLY plimsoll.room_events
    ADD CONSTRAINT room_events_event_id_room_key UNIQUE (event_id, room);


--
-- Name: room_events room_events_pkey; Type: CONSTRAINT; Schema: plimsoll; Owner: -
--

ALTER TABLE ONLY plimsoll.room_events
    ADD CONSTRAINT room_events_pkey PRIMARY KEY (room, number);


--
-- Name: room_events room_events_stream_id_key; Type: CONSTRAINT; Schema: plimsoll; Owner: -
--

ALTER TABLE ONLY plimsoll.room_events
    ADD CONSTRAINT room_events_stream_id_key UNIQUE (stream, id);


--
-- Name: room_groups room_groups_pkey; Type: CONSTRAINT; Schema: plimsoll; Owner: -
--

ALTER TABLE ONLY plimsoll.room_groups
    ADD CONSTRAINT room_groups_pkey PRIMARY KEY (room, id);


--
-- Name: room_resolutions room_resolutions_pkey; Type: CONSTRAINT; Schema: plimsoll; Owner: -
--

ALTER TABLE ONLY plimsoll.room_resolutions
    ADD CONSTRAINT room_resolutions_pkey PRIMARY KEY (room, id, digest);


--
-- Name: room_state room_state_pkey; Type: CONSTRAINT; Schema: plimsoll; Owner: -
--

ALTER TABLE ONLY plimsoll.room_state
    ADD CONSTRAINT room_state_pkey PRIMARY KEY (room, id, number);


--
-- Name: room_tables room_tables_pkey; Type: CONSTRAINT; Schema: plimsoll; Owner: -
--

ALTER TABLE ONLY plimsoll.room_tables
    ADD CONSTRAINT room_tables_pkey PRIMARY KEY (stream, stage);


--
-- Name: room_tables room_tables_stream_name_room_column_key; Type: CONSTRAINT; Schema: plimsoll; Owner: -
--

ALTER TABLE ONLY plimsoll.room_tables
    ADD CONSTRAINT room_tables_stream_name_room_column_key UNIQUE (stream, name, room_column);


--
-- Name: room_tombstones room_tombstones_pkey; Type: CONSTRAINT; Schema: plimsoll; Owner: -
--

ALTER TABLE ONLY plimsoll.room_tombstones
    ADD CONSTRAINT room_tombstones_pkey PRIMARY KEY (key);


--
-- Name: room_tombstones room_tombstones_stream_name_key; Type: CONSTRAINT; Schema: plimsoll; Owner: -
--

ALTER TABLE ONLY plimsoll.room_tombstones
    ADD CONSTRAINT room_tombstones_stream_name_key UNIQUE (stream, name);


--
-- Name: rooms rooms_pkey; Type: CONSTRAINT; Schema: plimsoll; Owner: -
--

ALTER TABLE ONLY plimsoll.rooms
    ADD CONSTRAINT rooms_pkey PRIMARY KEY (key);


--
-- Name: rooms rooms_stream_name_key; Type: CONSTRAINT; Schema: plimsoll; Owner: -
--

ALTER TABLE ONLY plimsoll.rooms
    ADD CONSTRAINT rooms_stream_name_key UNIQUE (stream, name);


--
-- Name: streams streams_name_key; Type: CONSTRAINT; Schema: plimsoll; Owner: -
--

ALTER TABLE ONLY plimsoll.streams
    ADD CONSTRAINT streams_name_key UNIQUE (name);


--
-- Name: streams streams_pkey; Type: CONSTRAINT; Schema: plimsoll; Owner: -
--

ALTER TABLE ONLY plimsoll.streams
    ADD CONSTRAINT streams_pkey PRIMARY KEY (key);


--
-- Name: streams streams_sequence_key; Type: CONSTRAINT; Schema: plimsoll; Owner: -
--

ALTER TABLE ONLY plimsoll.streams
    ADD CONSTRAINT streams_sequence_key UNIQUE (sequence);


--
-- Name: streams streams_source_key; Type: CONSTRAINT; Schema: plimsoll; Owner: -
--

ALTER TABLE ONLY plimsoll.streams
    ADD CONSTRAINT streams_source_key UNIQUE (source);


--
-- Name: writers writers_pkey; Type: CONSTRAINT; Schema: plimsoll; Owner: -
--

ALTER TABLE ONLY plimsoll.writers
    ADD CONSTRAINT writers_pkey PRIMARY KEY (stream, incarnation);


--
-- Name: writes writes_pkey; Type: CONSTRAINT; Schema: plimsoll; Owner: -
--

ALTER TABLE ONLY plimsoll.writes
    ADD CONSTRAINT writes_pkey PRIMARY KEY (stream, incarnation, attempt);


--
-- Name: invoices invoices_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.invoices
    ADD CONSTRAINT invoices_pkey PRIMARY KEY (id);


--
-- Name: idempotency_keys_stream_last_id_idx; Type: INDEX; Schema: plimsoll; Owner: -
--

CREATE INDEX idempotency_keys_stream_last_id_idx ON plimsoll.idempotency_keys USING btree (stream, last_id);


--
-- Name: invoices plimsoll_guard_insert; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER plimsoll_guard_insert AFTER INSERT ON public.invoices FOR EACH ROW WHEN ((current_setting('plimsoll_ids.last'::text, true) IS DISTINCT FROM ((new.id # '7998946624031270299'::bigint))::text)) EXECUTE FUNCTION plimsoll.guard_6f01f79306b1a59b();


--
-- Name: invoices plimsoll_guard_update; Type: TRIGGER; Schema: public; Owner: -
--

CREATE TRIGGER plimsoll_guard_update AFTER UPDATE OF id ON public.invoices FOR EACH ROW WHEN (((new.id IS DISTINCT FROM old.id) AND (current_setting('plimsoll_ids.last'::text, true) IS DISTINCT FROM ((new.id # '7998946624031270299'::bigint))::text))) EXECUTE FUNCTION plimsoll.guard_6f01f79306b1a59b();


--
-- Name: room_tombstones room_tombstones_stream_fkey; Type: FK CONSTRAINT; Schema: plimsoll; Owner: -
--

ALTER TABLE ONLY plimsoll.room_tombstones
    ADD CONSTRAINT room_tombstones_stream_fkey FOREIGN KEY (stream) REFERENCES plimsoll.streams(key);


--
-- Name: rooms rooms_stream_fkey; Type: FK CONSTRAINT; Schema: plimsoll; Owner: -
--

ALTER TABLE ONLY plimsoll.rooms
    ADD CONSTRAINT rooms_stream_fkey FOREIGN KEY (stream) REFERENCES plimsoll.streams(key);


--
-- Name: SEQUENCE gate; Type: ACL; Schema: plimsoll; Owner: -
--

GRANT SELECT,UPDATE ON SEQUENCE plimsoll.gate TO PUBLIC;


--
-- Name: SEQUENCE ids_17274759cb50bddc; Type: ACL; Schema: plimsoll; Owner: -
--

GRANT SELECT,USAGE ON SEQUENCE plimsoll.ids_17274759cb50bddc TO PUBLIC;


--
-- Name: SEQUENCE ids_19add34980ab4063; Type: ACL; Schema: plimsoll; Owner: -
--

GRANT SELECT,USAGE ON SEQUENCE plimsoll.ids_19add34980ab4063 TO PUBLIC;


--
-- Name: SEQUENCE ids_21bd4ab96eaa2466; Type: ACL; Schema: plimsoll; Owner: -
--

GRANT SELECT,USAGE ON SEQUENCE plimsoll.ids_21bd4ab96eaa2466 TO PUBLIC;


--
-- PostgreSQL database dump complete
--


