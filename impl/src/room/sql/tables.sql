-- The tables of rooms, on either store. Every write to a room locks its row in `rooms` first, so they take turns and
-- cannot deadlock. Only one index of each table begins with `room`, so that no planner can pick the wrong one.

CREATE TABLE plimsoll.rooms (
    key           bigint PRIMARY KEY,  -- random; a new room of the same name has another
    stream        bigint NOT NULL REFERENCES plimsoll.streams (key),
    name          text COLLATE "C" NOT NULL,
    hop_limit     bigint NOT NULL,
    last          bigint NOT NULL,     -- the number of its last event
    head          text NOT NULL,       -- JSON
    waiting       bigint NOT NULL DEFAULT 0,  -- milliseconds of pause that the loser of a race for the head asks for
    layout        bigint NOT NULL DEFAULT 0,  -- rises with each transaction of a planner
    horizon       bigint NOT NULL DEFAULT 0,
    settled       bigint NOT NULL DEFAULT 0,  -- no purge needs to look at the events up to here again
    chore         bigint NOT NULL DEFAULT 0,  -- what a purge has left: 1 to retire groups, 2 to plan as well
    expire_through bigint,             -- its retention: a position,
    expire_ms     bigint,              -- an age,
    expire_force  bigint,              -- and whether to pass cursors; null without retention
    UNIQUE (stream, name)
);

CREATE TABLE plimsoll.room_events (
    room     bigint NOT NULL,
    stream   bigint NOT NULL,
    at_ms    bigint NOT NULL,
    id       bigint NOT NULL,
    number   bigint NOT NULL,
    state    bigint,           -- the group after it, 0 for the empty state, or null once that is purged
    is_state bigint NOT NULL,
    event_id text COLLATE "C" NOT NULL,
    json     text NOT NULL,
    PRIMARY KEY (room, number),
    UNIQUE (stream, id),
    UNIQUE (event_id, room)
);

CREATE TABLE plimsoll.room_groups (
    room       bigint NOT NULL,
    id         bigint NOT NULL,
    parent     bigint CHECK (parent < id),
    clock      bigint NOT NULL,
    last_use   bigint NOT NULL,
    version    bigint NOT NULL DEFAULT 0,
    is_retired bigint NOT NULL DEFAULT 0,
    PRIMARY KEY (room, id)
) /* WITHOUT ROWID */;

CREATE TABLE plimsoll.room_state (
    room      bigint NOT NULL,
    id        bigint NOT NULL,  -- of its group
    number    bigint NOT NULL,
    type      text NOT NULL,
    state_key text NOT NULL,
    event_id  text NOT NULL,
    PRIMARY KEY (room, id, number)
) /* WITHOUT ROWID */;

-- The numbers of the events that each state event cites as its authority.
CREATE TABLE plimsoll.room_auth (
    room   bigint NOT NULL,
    number bigint NOT NULL,
    cites  text NOT NULL,
    PRIMARY KEY (room, number)
) /* WITHOUT ROWID */;

CREATE TABLE plimsoll.room_resolutions (
    room   bigint NOT NULL,
    id     bigint NOT NULL,  -- the latest of the groups that were resolved,
    digest text NOT NULL,    -- and a hash of them all
    state  bigint NOT NULL,
    PRIMARY KEY (room, id, digest)
) /* WITHOUT ROWID */;

CREATE TABLE plimsoll.room_tombstones (
    key      bigint PRIMARY KEY,
    stream   bigint NOT NULL REFERENCES plimsoll.streams (key),
    name     text COLLATE "C" NOT NULL,
    stage    bigint NOT NULL,
    resume   bigint NOT NULL,  -- in one of our tables, the rows before this have gone
    deleted  bigint NOT NULL,  -- rows, so far
    expected bigint NOT NULL,  -- and about how many there were
    UNIQUE (stream, name)
);

-- Users' tables that have rows for each room.
CREATE TABLE plimsoll.room_tables (
    stream      bigint NOT NULL,
    stage       bigint NOT NULL,
    name        text NOT NULL,
    room_column text NOT NULL,
    PRIMARY KEY (stream, stage),
    UNIQUE (stream, name, room_column)
);
