-- What is left of a message that was purged while a retry of its send may still come.
CREATE TABLE plimsoll.room_purged (
    room       bigint NOT NULL,
    number     bigint NOT NULL,
    id         bigint NOT NULL,
    expires_ms bigint NOT NULL,
    event_id   text COLLATE "C" NOT NULL,
    digest     text NOT NULL,  -- of what it said
    PRIMARY KEY (room, number),
    UNIQUE (event_id, room)
);
