-- Reading a page of the log or of a user's table. Each reads one snapshot, and itself says where a limit stopped it.

-- The condition and order for the IDs beyond $1, up to and including $2.
CREATE OR REPLACE FUNCTION plimsoll.page_of(id text, sign_ integer) RETURNS text LANGUAGE sql AS $$
    SELECT format(CASE sign_ WHEN 1 THEN '%1$I > $1 AND %1$I <= $2' ELSE '%1$I < $1 AND %1$I >= $2' END, id)
$$;

CREATE OR REPLACE FUNCTION plimsoll.order_of(id text, sign_ integer) RETURNS text LANGUAGE sql AS $$
    SELECT format(CASE sign_ WHEN 1 THEN 'r.%I' ELSE 'r.%I DESC' END, id)
$$;

-- The page comes as two strings, which costs the driver far less than a row for each entry, and the server less than
-- arrays. They are in the order of the subquery, since nothing stands between it and the aggregates. A head is an ID,
-- and then the writer and the size in 39 and 25 bits. `names` has the writers that are not `known`.
--
-- It is STABLE, so all its queries share the caller's snapshot.
CREATE OR REPLACE FUNCTION plimsoll.read_log(
    key_ bigint, after bigint, through bigint, max_rows bigint, max_bytes bigint, known bigint[],
    OUT heads bytea, OUT data bytea, OUT names text, OUT stopped_at bigint
) LANGUAGE plpgsql STABLE AS $$
DECLARE
    sign_ integer := sign(through);
    page text := format('(SELECT * FROM plimsoll.log r WHERE stream = $3 AND %s ORDER BY %s LIMIT $4) page',
                        plimsoll.page_of('id', sign_), plimsoll.order_of('id', sign_));
    pack text := $pack$SELECT string_agg(int8send(id) || int8send(incarnation << 25 | octet_length(data)), ''),
                              string_agg(CASE WHEN octet_length(data) <= $5 THEN data END, ''),
                              jsonb_object_agg(incarnation, writer) FILTER (WHERE incarnation <> ALL ($6)),
                              CASE WHEN count(*) = $4 THEN max(abs(id)) END, max(octet_length(data)) FROM $pack$ || page;
    -- The first query leaves larger data out, or its answer could be thousands of times the largest entry.
    small CONSTANT integer := 4096;
    largest integer;
BEGIN
    EXECUTE pack INTO heads, data, names, stopped_at, largest USING after, through, key_, max_rows, small, known;
    IF largest > small THEN
        EXECUTE format('SELECT coalesce(min(rows), $4) FROM (SELECT count(*) OVER so_far AS rows, '
            'sum(octet_length(data)) OVER so_far AS bytes FROM %s WINDOW so_far AS (ROWS UNBOUNDED PRECEDING)) sums '
            'WHERE bytes >= $5', page) INTO max_rows USING after, through, key_, max_rows, max_bytes;
        EXECUTE pack INTO heads, data, names, stopped_at, largest USING after, through, key_, max_rows, largest, known;
    END IF;
    stopped_at := stopped_at * sign_;
END $$;

-- It is VOLATILE, so its snapshot is taken after it has waited for a rewrite of the table. An older one would see no rows.
CREATE OR REPLACE FUNCTION plimsoll.read_table(key_ bigint, after bigint, through bigint, max_rows bigint, max_bytes bigint)
RETURNS TABLE (id bigint, data text, is_stop boolean) LANGUAGE plpgsql AS $$
DECLARE
    s plimsoll.streams;
    rows_left bigint := max_rows;
BEGIN
    SELECT * INTO s FROM plimsoll.streams WHERE key = key_;
    -- With this, a policy that would hide a row raises an error instead.
    PERFORM set_config('row_security', 'off', true);
    FOR id, data IN EXECUTE format('SELECT r.%I, row_to_json(r.*) FROM %s r WHERE %s ORDER BY %s LIMIT $3',
        s.id_column, s.source, plimsoll.page_of(s.id_column, s.sign), plimsoll.order_of(s.id_column, s.sign))
        USING after, through, max_rows
    LOOP
        rows_left := rows_left - 1;
        max_bytes := max_bytes - octet_length(data);
        is_stop := rows_left = 0 OR max_bytes <= 0;
        RETURN NEXT;
        EXIT WHEN is_stop;
    END LOOP;
END $$;

-- What has been deleted beyond a position. Ask this no earlier than the rows.
CREATE OR REPLACE FUNCTION plimsoll.deleted(key_ bigint, after bigint, OUT trimmed bigint, OUT removals text)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    SELECT p.trimmed, (SELECT coalesce(jsonb_agg(jsonb_build_object('number', number, 'last', last_id)), '[]')
                       FROM plimsoll.removals WHERE stream = key_ AND last_id > after)
    INTO trimmed, removals FROM plimsoll.progress p WHERE stream = key_;
END $$;
