PRAGMA foreign_keys=OFF;
BEGIN TRANSACTION;
CREATE TABLE plimsoll_schema (version INTEGER NOT NULL) STRICT;
INSERT INTO plimsoll_schema VALUES(1);
CREATE TABLE plimsoll_streams (
        key       INTEGER PRIMARY KEY,
        name      TEXT NOT NULL UNIQUE,
        history   INTEGER NOT NULL,
        direction TEXT NOT NULL CHECK (direction IN ('up', 'down')),
        epoch     INTEGER NOT NULL,
        sequence  INTEGER NOT NULL, -- the last ID handed out
        upto      INTEGER NOT NULL,
        finished  TEXT NOT NULL     -- JSON: [first, last] of each finished range beyond upto
    ) STRICT;
INSERT INTO plimsoll_streams VALUES(1,'orders',69478790545485,'up',4,4,4,'[]');
CREATE TABLE plimsoll_writers (
        stream      INTEGER NOT NULL,
        incarnation INTEGER NOT NULL,
        name        TEXT NOT NULL,
        max_token   INTEGER NOT NULL,
        renewed_ms  INTEGER NOT NULL,
        lease_ms    INTEGER NOT NULL,
        PRIMARY KEY (stream, incarnation)
    ) STRICT, WITHOUT ROWID;
CREATE TABLE plimsoll_writes (
        stream      INTEGER NOT NULL,
        incarnation INTEGER NOT NULL,
        attempt     INTEGER NOT NULL,
        first_id    INTEGER NOT NULL,
        last_id     INTEGER NOT NULL,
        epoch       INTEGER NOT NULL,
        taken_ms    INTEGER NOT NULL,
        committed   INTEGER NOT NULL,
        PRIMARY KEY (stream, incarnation, attempt)
    ) STRICT, WITHOUT ROWID;
CREATE TABLE plimsoll_log (
        stream      INTEGER NOT NULL,
        id          INTEGER NOT NULL,
        incarnation INTEGER NOT NULL,
        writer      TEXT NOT NULL,
        data        BLOB NOT NULL,
        UNIQUE (stream, id)
    ) STRICT;
INSERT INTO plimsoll_log VALUES(1,2,1,'a',X'78');
INSERT INTO plimsoll_log VALUES(1,3,1,'a',X'79');
INSERT INTO plimsoll_log VALUES(1,4,3,'a',X'7a');
CREATE TABLE plimsoll_cursors (
        stream   INTEGER NOT NULL,
        name     TEXT NOT NULL,
        position INTEGER NOT NULL,
        PRIMARY KEY (stream, name)
    ) STRICT, WITHOUT ROWID;
INSERT INTO plimsoll_cursors VALUES(1,'mailer',3);
COMMIT;
