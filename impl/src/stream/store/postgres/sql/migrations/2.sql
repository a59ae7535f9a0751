-- The tables. Each write reads `streams` and `writers`, so what changes often lives apart from them, in
-- `progress` and `leases`: a long transaction elsewhere keeps every old version of a row.

CREATE TABLE plimsoll.streams (
    key         bigint PRIMARY KEY,  -- random, so that it can also salt the stream's advisory locks
    name        text COLLATE "C" NOT NULL UNIQUE,
    history     bigint NOT NULL,
    sign        integer NOT NULL CHECK (sign IN (1, -1)),  -- counts up or down
    sequence    regclass NOT NULL UNIQUE,
    epoch       bigint NOT NULL,
    source      regclass UNIQUE,     -- the user's table, or null for the log
    id_column   text,
    time_column text,
    guarded     boolean NOT NULL DEFAULT false
);

-- Locking a stream's row here makes changes to its roster take turns.
CREATE TABLE plimsoll.progress (
    stream  bigint PRIMARY KEY,
    seen    bigint NOT NULL,            -- the sequence's value, made durable
    trimmed bigint NOT NULL DEFAULT 0,  -- the last ID that was deleted
    lsn     pg_lsn,                     -- where the WAL stood at the last change,
    run     timestamptz                 -- and in which run of the server
) WITH (fillfactor = 20);

CREATE TABLE plimsoll.writers (
    stream         bigint NOT NULL,
    incarnation    bigint NOT NULL,
    name           text NOT NULL,
    role           text NOT NULL DEFAULT session_user,
    floor          bigint NOT NULL,            -- its IDs must lie beyond this
    oldest_attempt bigint NOT NULL DEFAULT 0,  -- earlier attempts are settled, and refused
    swept          timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (stream, incarnation)
);

CREATE TABLE plimsoll.leases (
    stream      bigint NOT NULL,
    incarnation bigint NOT NULL,
    name        text NOT NULL,  -- again, so that a poll needs no join
    max_token   bigint NOT NULL,
    renewed_ms  bigint NOT NULL,
    lease_ms    bigint NOT NULL,
    PRIMARY KEY (stream, incarnation)
) WITH (fillfactor = 20);

-- Writers that have gone, and whose last writes can still be asked about.
CREATE TABLE plimsoll.departed (
    stream      bigint NOT NULL,
    incarnation bigint NOT NULL,
    at          timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (stream, incarnation)
);

-- Each write inserts its own row, so the row exists exactly if the write committed. Settling a write that
-- has not committed takes its place with null IDs, and so rules it out at every isolation level.
CREATE TABLE plimsoll.writes (
    stream      bigint NOT NULL,
    incarnation bigint NOT NULL,
    attempt     bigint NOT NULL,
    ids         bigint[],
    PRIMARY KEY (stream, incarnation, attempt)
);

CREATE TABLE plimsoll.reservations (
    stream      bigint NOT NULL,
    incarnation bigint NOT NULL,
    attempt     bigint NOT NULL,
    first_id    bigint NOT NULL,
    at          timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (stream, incarnation, attempt)
);

CREATE TABLE plimsoll.log (
    stream      bigint NOT NULL,
    id          bigint NOT NULL,
    incarnation bigint NOT NULL,
    at          timestamptz NOT NULL DEFAULT now(),
    writer      text NOT NULL,
    data        bytea NOT NULL,
    PRIMARY KEY (stream, id)
);

CREATE TABLE plimsoll.idempotency_keys (
    stream      bigint NOT NULL,
    key         text COLLATE "C" NOT NULL,
    digest      bytea NOT NULL,
    incarnation bigint NOT NULL,
    last_id     bigint NOT NULL,
    ids         bigint[] NOT NULL,
    PRIMARY KEY (stream, key)
);
CREATE INDEX ON plimsoll.idempotency_keys (stream, last_id);

-- A consumer's transaction updates its row here. The lease is apart, so that renewing it neither waits for
-- that transaction nor makes it fail to serialize.
CREATE TABLE plimsoll.cursors (
    stream   bigint NOT NULL,
    name     text COLLATE "C" NOT NULL,
    position bigint NOT NULL,
    term     bigint NOT NULL,
    PRIMARY KEY (stream, name)
) WITH (fillfactor = 20);

CREATE TABLE plimsoll.cursor_leases (
    stream     bigint NOT NULL,
    name       text COLLATE "C" NOT NULL,
    term       bigint NOT NULL,
    renewed_ms bigint NOT NULL,
    lease_ms   bigint NOT NULL,
    PRIMARY KEY (stream, name)
);

CREATE TABLE plimsoll.parked (
    stream      bigint NOT NULL,
    cursor      text COLLATE "C" NOT NULL,
    id          bigint NOT NULL,
    incarnation bigint NOT NULL,
    writer      text NOT NULL,
    data        bytea NOT NULL,
    error       text NOT NULL,
    PRIMARY KEY (stream, cursor, id)
);
