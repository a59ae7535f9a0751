-- Creating a stream, over the log or over a user's table.

-- A stream's rows, as the FROM of a query with the columns id and at.
CREATE OR REPLACE FUNCTION plimsoll.rows_of(s plimsoll.streams) RETURNS text LANGUAGE sql AS $$
    SELECT CASE WHEN s.source IS NULL THEN format('(SELECT id, at FROM plimsoll.log WHERE stream = %s) r', s.key)
        ELSE format('(SELECT %I AS id, %s::timestamptz AS at FROM %s) r',
                    s.id_column, coalesce(quote_ident(s.time_column), 'NULL'), s.source) END
$$;

CREATE OR REPLACE FUNCTION plimsoll.require_sound_table(s plimsoll.streams) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    kind "char" := (SELECT relkind FROM pg_class WHERE oid = s.source);
    unlogged regclass := (SELECT min(oid) FROM pg_class WHERE relpersistence <> 'p'
                          AND (oid = s.source OR oid IN (SELECT relid FROM pg_partition_tree(s.source))));
    problem text := CASE
        WHEN kind IS NULL THEN plimsoll.fault_of(s)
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
        PERFORM plimsoll.refuse('PL001', problem);
    END IF;
END $$;

CREATE OR REPLACE FUNCTION plimsoll.require_sound(s plimsoll.streams) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    first_id bigint;
    last_id bigint;
    reach bigint;
    source text := coalesce('table ' || s.source, 'its log');
BEGIN
    IF s.source IS NOT NULL THEN
        PERFORM plimsoll.require_sound_table(s);
    END IF;
    PERFORM plimsoll.require_ordered(s.sequence, s.sign);
    EXECUTE format(CASE s.sign WHEN 1 THEN 'SELECT min(id), max(id) FROM %s' ELSE 'SELECT max(id), min(id) FROM %s' END,
        plimsoll.rows_of(s)) INTO first_id, last_id;
    IF sign(first_id) <> s.sign THEN
        PERFORM plimsoll.refuse('PL001', format('%s has ID %s, which no reader would get; '
            'a stream''s IDs move away from zero, so renumber that row', source, first_id));
    END IF;
    reach := plimsoll.reach(s.key);
    PERFORM plimsoll.require_beyond(s.sequence, s.sign, greatest(abs(last_id), reach) * s.sign,
                                    CASE WHEN abs(last_id) >= reach THEN source ELSE 'its stream' END);
END $$;

-- For `status`: what keeps a stream from working, as far as its role can see.
CREATE OR REPLACE FUNCTION plimsoll.problem_of(s plimsoll.streams) RETURNS text LANGUAGE plpgsql
SET lock_timeout = '200ms' AS $$
DECLARE
    fault text := plimsoll.fault_of(s);
BEGIN
    IF fault IS NULL THEN
        PERFORM plimsoll.require_ordered(s.sequence, s.sign);
        PERFORM plimsoll.require_beyond(s.sequence, s.sign, plimsoll.reach(s.key) * s.sign, 'its stream');
    END IF;
    RETURN CASE fault WHEN '' THEN format('a transaction is changing the guard of table %s; readers wait until it has ended',
                                          s.source) ELSE fault END;
EXCEPTION
    WHEN SQLSTATE 'PL001' THEN RETURN SQLERRM;
    WHEN insufficient_privilege OR lock_not_available THEN RETURN NULL;
END $$;

-- `s` lacks its key, and its sequence if it is to get a new one.
CREATE OR REPLACE FUNCTION plimsoll.create_stream(s plimsoll.streams, seen bigint, members jsonb) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    start bigint;
BEGIN
    s.key := hashtextextended(gen_random_uuid()::text, 0) & 9223372036854775807;
    s.guarded := false;
    s.branch := 0;
    s.place := '';
    IF s.sequence IS NULL THEN
        EXECUTE format('SELECT greatest(max(id), 1) + 1 FROM %s', plimsoll.rows_of(s)) INTO start;
        EXECUTE format('CREATE SEQUENCE plimsoll.ids_%s INCREMENT %s START %s', to_hex(s.key), s.sign, start * s.sign);
        s.sequence := 'plimsoll.ids_' || to_hex(s.key);
        -- Only those who may use the schema can reach it, and a value that they burn is just a gap.
        EXECUTE format('GRANT SELECT, USAGE ON SEQUENCE %s TO PUBLIC', s.sequence);
    END IF;
    PERFORM plimsoll.require_sound(s);
    INSERT INTO plimsoll.streams SELECT s.*;
    INSERT INTO plimsoll.progress VALUES (s.key, seen);
    PERFORM plimsoll.begin_branch(s.key);
    PERFORM plimsoll.add_member(s.key, member) FROM jsonb_array_elements(members) member;
END $$;

-- Finding a stream only reads.
CREATE OR REPLACE FUNCTION plimsoll.open_stream(name_ text, history_ bigint, sign_ integer, seen bigint) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    s plimsoll.streams;
BEGIN
    IF NOT EXISTS (SELECT FROM plimsoll.streams WHERE name = name_) THEN
        PERFORM pg_advisory_xact_lock(hashtextextended(name_, 'plimsoll.streams'::regclass::bigint));
    END IF;
    SELECT * INTO s FROM plimsoll.streams WHERE name = name_;
    IF NOT FOUND THEN
        SELECT name_, history_, sign_, 0 INTO s.name, s.history, s.sign, s.epoch;
        PERFORM plimsoll.create_stream(s, seen, '[]');
        RETURN;
    END IF;
    PERFORM plimsoll.require_sound(s);
    PERFORM plimsoll.refuse('PL001', fault) FROM plimsoll.fault_of(s) fault WHERE fault <> '';
END $$;

-- Makes a stream of a user's table, unless it is that already. `members` holds readers back until the guard stands.
CREATE OR REPLACE FUNCTION plimsoll.adopt(
    name_ text, history_ bigint, epoch_ bigint, members jsonb,
    table_ text, id_column_ text, time_column_ text, sequence_ text
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    s plimsoll.streams;
    other plimsoll.streams;
    id pg_attribute;
    problem text;
BEGIN
    PERFORM pg_advisory_xact_lock(hashtextextended(name_, 'plimsoll.streams'::regclass::bigint));
    SELECT name_, history_, to_regclass(sequence_), epoch_, to_regclass(table_), id_column_, time_column_
    INTO s.name, s.history, s.sequence, s.epoch, s.source, s.id_column, s.time_column;
    SELECT nspname, relname INTO s.source_schema, s.source_name
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = s.source;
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
        PERFORM plimsoll.refuse('PL001', problem);
    END IF;

    s.sequence := coalesce(s.sequence, pg_get_serial_sequence(s.source::text, id_column_)::regclass, (
        SELECT refobjid FROM pg_attrdef d JOIN pg_depend ON classid = 'pg_attrdef'::regclass AND objid = d.oid
        JOIN pg_sequence ON refclassid = 'pg_class'::regclass AND seqrelid = refobjid
        WHERE adrelid = s.source AND adnum = id.attnum LIMIT 1));
    s.sign := coalesce((SELECT sign(seqincrement) FROM pg_sequence WHERE seqrelid = s.sequence), 1);

    SELECT * INTO other FROM plimsoll.streams WHERE name = name_ OR source = s.source OR sequence = s.sequence
    ORDER BY name <> name_ LIMIT 1;
    IF NOT FOUND THEN
        PERFORM plimsoll.create_stream(s, 0, members);
    ELSIF other.name <> name_ THEN
        PERFORM plimsoll.refuse('PL001', format('%s belongs to stream %L, and neither stream would know the '
            'other''s open IDs; use that stream, or give this one a table and a sequence of its own',
            CASE WHEN other.source = s.source THEN 'table ' || s.source ELSE 'sequence ' || s.sequence END, other.name));
    ELSIF other.source <> s.source AND plimsoll.fault_of(other) <> '' THEN
        PERFORM plimsoll.refuse('PL001', plimsoll.fault_of(other));
    ELSIF (other.source, other.id_column, other.sequence)
          IS DISTINCT FROM (s.source, s.id_column, coalesce(s.sequence, other.sequence)) THEN
        PERFORM plimsoll.refuse('PL001', format('stream %1$L exists, over %2$s; choose another name, '
            'or delete it and its entries with SELECT plimsoll.drop_stream(%1$L)', name_,
            CASE WHEN other.source IS NULL THEN 'the log'
                 ELSE format('column %I of table %s and sequence %s', other.id_column, other.source, other.sequence) END));
    ELSE
        s.time_column := coalesce(time_column_, other.time_column);
        UPDATE plimsoll.streams SET (time_column, source_schema, source_name) = (s.time_column, s.source_schema, s.source_name)
        WHERE key = other.key
          AND (time_column, source_schema, source_name) IS DISTINCT FROM (s.time_column, s.source_schema, s.source_name);
    END IF;
END $$;

-- For an operator. It removes the guard, and deletes the stream's log and cursors. An adopted table stays.
CREATE OR REPLACE FUNCTION plimsoll.drop_stream(name_ text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    s plimsoll.streams;
    part text;
BEGIN
    PERFORM FROM plimsoll.progress JOIN plimsoll.streams ON key = stream WHERE name = name_ FOR UPDATE;
    DELETE FROM plimsoll.streams WHERE name = name_ RETURNING * INTO s;
    IF NOT FOUND THEN
        PERFORM plimsoll.refuse('PL002', format('there is no stream %L', name_));
    ELSIF EXISTS (SELECT FROM plimsoll.leases WHERE stream = s.key AND lease_ms < 9223372036854775807
                                                AND abs(plimsoll.now_ms() - renewed_ms) < lease_ms) THEN
        PERFORM plimsoll.refuse('PL002', format('stream %L has live writers; stop them first', name_));
    END IF;
    DELETE FROM plimsoll.swept USING plimsoll.writers WHERE stream = s.key AND fence @> (stream # incarnation);
    FOREACH part IN ARRAY '{progress, branches, writers, leases, departed, writes, reservations, log, idempotency_keys,
                            removals, cursors, cursor_leases, parked}'::text[] LOOP
        EXECUTE format('DELETE FROM plimsoll.%I WHERE stream = $1', part) USING s.key;
    END LOOP;
    EXECUTE format('DROP FUNCTION IF EXISTS plimsoll.guard_%s CASCADE', to_hex(s.key));
    IF s.sequence = to_regclass('plimsoll.ids_' || to_hex(s.key)) THEN
        EXECUTE format('DROP SEQUENCE %s', s.sequence);
    END IF;
END $$;
