-- Reading a user's table, durable cursors, and trimming.

-- The condition and order for the IDs beyond $1, up to and including $2.
CREATE FUNCTION plimsoll.page_of(id text, sign_ integer) RETURNS text LANGUAGE sql AS $$
    SELECT format(CASE sign_ WHEN 1 THEN '%1$I > $1 AND %1$I <= $2' ELSE '%1$I < $1 AND %1$I >= $2' END, id)
$$;

CREATE FUNCTION plimsoll.order_of(id text, sign_ integer) RETURNS text LANGUAGE sql AS $$
    SELECT format(CASE sign_ WHEN 1 THEN 'r.%I' ELSE 'r.%I DESC' END, id)
$$;

CREATE FUNCTION plimsoll.read_table(key_ bigint, after bigint, through bigint, max_rows bigint, max_bytes bigint)
RETURNS TABLE (id bigint, data text) LANGUAGE plpgsql AS $$
DECLARE
    s plimsoll.streams;
BEGIN
    SELECT * INTO s FROM plimsoll.streams WHERE key = key_;
    -- With this, a policy that would hide a row raises an error instead.
    PERFORM set_config('row_security', 'off', true);
    FOR id, data IN EXECUTE format('SELECT r.%I, row_to_json(r.*) FROM %s r WHERE %s ORDER BY %s LIMIT $3',
        s.id_column, s.source, plimsoll.page_of(s.id_column, s.sign), plimsoll.order_of(s.id_column, s.sign))
        USING after, through, max_rows
    LOOP
        RETURN NEXT;
        max_bytes := max_bytes - octet_length(data);
        EXIT WHEN max_bytes <= 0;
    END LOOP;
END $$;

CREATE VIEW plimsoll.bookmarks AS
SELECT stream, name, jsonb_build_object('position', position, 'term', term, 'lease',
    CASE WHEN lease_ms IS NOT NULL THEN jsonb_build_object('renewed', renewed_ms, 'length', lease_ms) END) AS bookmark
FROM plimsoll.cursors LEFT JOIN plimsoll.cursor_leases USING (stream, name, term);

-- Creates, takes over, resets or deletes a cursor. False if it is no longer `old`, or if trimming has passed `new`.
CREATE FUNCTION plimsoll.replace_cursor(key_ bigint, name_ text, old_ jsonb, new_ jsonb) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM set_config('lock_timeout', '3s', true);
    PERFORM FROM plimsoll.cursor_leases WHERE stream = key_ AND name = name_ FOR UPDATE;
    IF old_ IS DISTINCT FROM (SELECT bookmark FROM plimsoll.bookmarks WHERE stream = key_ AND name = name_) THEN
        RETURN false;
    END IF;
    -- A holder that was paused inside its transaction would keep the row locked.
    PERFORM plimsoll.close_fence(hashtextextended(name_, ~key_), 200);
    PERFORM set_config('lock_timeout', '3s', true);
    PERFORM pg_advisory_xact_lock_shared(key_) WHERE new_->'position' IS DISTINCT FROM old_->'position';
    IF old_ IS DISTINCT FROM (SELECT bookmark FROM plimsoll.bookmarks WHERE stream = key_ AND name = name_)
       OR new_->'position' IS DISTINCT FROM old_->'position'
          AND abs((new_->'position')::bigint) < (SELECT abs(trimmed) FROM plimsoll.progress WHERE stream = key_) THEN
        RETURN false;
    END IF;
    DELETE FROM plimsoll.cursors WHERE stream = key_ AND name = name_;
    DELETE FROM plimsoll.cursor_leases WHERE stream = key_ AND name = name_;
    IF new_ IS NULL THEN
        DELETE FROM plimsoll.parked WHERE stream = key_ AND cursor = name_;
        RETURN true;
    END IF;
    INSERT INTO plimsoll.cursors VALUES (key_, name_, (new_->'position')::bigint, (new_->'term')::bigint);
    INSERT INTO plimsoll.cursor_leases
    SELECT key_, name_, (new_->'term')::bigint, (new_#>'{lease,renewed}')::bigint, (new_#>'{lease,length}')::bigint
    WHERE new_->'lease' <> 'null';
    RETURN true;
END $$;

CREATE FUNCTION plimsoll.move_cursor(key_ bigint, name_ text, term_ bigint, from_ bigint, to_ bigint) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM pg_advisory_xact_lock_shared(hashtextextended(name_, ~key_));
    UPDATE plimsoll.cursors SET position = to_ WHERE stream = key_ AND name = name_ AND term = term_ AND position = from_;
    RETURN FOUND;
END $$;

-- An error, so that the user's transaction cannot commit its work even if the answer is ignored.
CREATE FUNCTION plimsoll.move_cursor_for_user(key_ bigint, name_ text, term_ bigint, from_ bigint, to_ bigint)
RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    IF plimsoll.move_cursor(key_, name_, term_, from_, to_) THEN
        RETURN NULL;
    ELSIF NOT EXISTS (SELECT FROM plimsoll.streams WHERE key = key_) THEN
        PERFORM plimsoll.refuse('PL002', 'the transaction is in another database than the stream');
    -- An old snapshot may lack a term that has only just begun.
    ELSIF current_setting('transaction_isolation') IN ('repeatable read', 'serializable')
       OR EXISTS (SELECT FROM plimsoll.cursors WHERE stream = key_ AND name = name_ AND term = term_) THEN
        PERFORM plimsoll.refuse('40001', 'the cursor has moved since this batch was read');
    END IF;
    PERFORM plimsoll.refuse('PL003', name_);
END $$;

CREATE FUNCTION plimsoll.oldest(key_ bigint, through bigint, max_rows bigint)
RETURNS TABLE (id bigint, at_ms bigint) LANGUAGE plpgsql AS $$
DECLARE
    s plimsoll.streams;
BEGIN
    SELECT * INTO s FROM plimsoll.streams WHERE key = key_;
    RETURN QUERY EXECUTE format('SELECT id::bigint, CASE WHEN isfinite(at) THEN '
        'greatest(extract(epoch FROM at) * 1000, 0)::bigint END FROM %s WHERE %s ORDER BY %s LIMIT $3',
        plimsoll.rows_of(s), plimsoll.page_of('id', s.sign), plimsoll.order_of('id', s.sign))
    USING (SELECT trimmed FROM plimsoll.progress WHERE stream = key_), through, max_rows;
END $$;

-- Deletes the rows up to `through`, and notes that in the same commit. Null if a cursor is in the way.
CREATE FUNCTION plimsoll.trim(key_ bigint, through bigint, force boolean) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    s plimsoll.streams;
    after bigint;
    deleted bigint;
BEGIN
    PERFORM pg_advisory_xact_lock(key_);
    -- New cursors wait for this transaction.
    PERFORM set_config('lock_timeout', '1s', true);
    SELECT * INTO s FROM plimsoll.streams WHERE key = key_;
    SELECT trimmed INTO after FROM plimsoll.progress WHERE stream = key_;
    IF abs(through) <= abs(after) THEN
        RETURN 0;
    ELSIF NOT force AND EXISTS (SELECT FROM plimsoll.cursors WHERE stream = key_ AND abs(position) < abs(through)) THEN
        RETURN NULL;
    END IF;
    EXECUTE CASE WHEN s.source IS NULL THEN 'DELETE FROM plimsoll.log WHERE stream = $3 AND ' || plimsoll.page_of('id', s.sign)
                 ELSE format('DELETE FROM %s WHERE %s', s.source, plimsoll.page_of(s.id_column, s.sign)) END
    USING after, through, key_;
    GET DIAGNOSTICS deleted = ROW_COUNT;
    DELETE FROM plimsoll.idempotency_keys
    WHERE stream = key_ AND last_id BETWEEN least(after, through) AND greatest(after, through);
    UPDATE plimsoll.progress SET trimmed = through WHERE stream = key_;
    RETURN deleted;
EXCEPTION WHEN lock_not_available THEN
    PERFORM plimsoll.refuse('PL006', 'another transaction has locked the next rows to trim; trim again when it has ended');
END $$;

CREATE FUNCTION plimsoll.require_fresh_snapshots(key_ bigint) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    IF pg_is_in_recovery() THEN
        RAISE read_only_sql_transaction;
    ELSIF current_setting('transaction_isolation') IN ('repeatable read', 'serializable') THEN
        PERFORM plimsoll.refuse('PL002', 'this transaction keeps a snapshot that may be older than the position; '
            'read the position before the transaction begins, or use READ COMMITTED');
    ELSIF NOT EXISTS (SELECT FROM plimsoll.streams WHERE key = key_) THEN
        PERFORM plimsoll.refuse('PL002', 'the transaction is in another database than the stream');
    END IF;
    RETURN NULL;
END $$;
