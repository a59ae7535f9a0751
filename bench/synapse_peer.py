"""Times Synapse's own ID generator for the benchmark. Needs matrix-synapse and psycopg2.

    synapse_peer.py URL write WIDTH SECONDS   get_next() and an INSERT, WIDTH at once
    synapse_peer.py URL memory COUNT          get_next() with a counter for a sequence
    synapse_peer.py URL stuck COUNT           the same, behind one open ID

Prints as JSON the rate a second, and how many of how many rows a reader of its position missed.
"""

import itertools
import json
import sys
import time
from collections.abc import Callable, Coroutine
from types import SimpleNamespace
from typing import Any, cast
from unittest.mock import Mock

from synapse.config.database import DatabaseConnectionConfig
from synapse.logging.context import LoggingContext, make_deferred_yieldable, run_in_background
from synapse.storage.database import DatabasePool, LoggingTransaction, make_conn
from synapse.storage.engines import create_engine
from synapse.storage.util.id_generators import MultiWriterIdGenerator
from twisted.internet import defer, task

SERVER = "bench.test"
PAYLOAD = bytearray(b"x" * 100)
TABLES = """
    DROP TABLE IF EXISTS synapse_rows, stream_positions;
    CREATE TABLE synapse_rows (id bigserial PRIMARY KEY, writer text, data bytea);
    CREATE TABLE stream_positions (
        stream_name text, instance_name text, stream_id bigint, PRIMARY KEY (stream_name, instance_name)
    );
    SELECT nextval('synapse_rows_id_seq')
"""


def open_generator(reactor: Any, url: str, width: int) -> tuple[MultiWriterIdGenerator, DatabasePool]:
    """Synapse's generator on Synapse's pool. Only the homeserver around them is a mock."""
    settings = {"name": "psycopg2", "args": {"dsn": url, "cp_min": width, "cp_max": width}}
    engine, config = create_engine(settings), DatabaseConnectionConfig("bench", settings)
    pool = DatabasePool(Mock(hostname=SERVER, get_reactor=lambda: reactor), config, engine)
    connection = make_conn(db_config=config, engine=engine, default_txn_name="open", server_name=SERVER)
    connection.cursor().execute(TABLES)
    generator = MultiWriterIdGenerator(
        db_conn=connection,
        db=pool,
        notifier=cast(Any, SimpleNamespace(notify_replication=lambda: None)),
        stream_name="bench",
        server_name=SERVER,
        instance_name="a",
        tables=[("synapse_rows", "writer", "id")],
        sequence_name="synapse_rows_id_seq",
        writers=["a"],
    )
    connection.commit()
    return generator, pool


async def write(
    reactor: Any, generator: MultiWriterIdGenerator, pool: DatabasePool, width: int, seconds: float
) -> tuple[float, tuple[int, int]]:
    written = read = position = 0

    def insert(transaction: LoggingTransaction, row_id: int) -> None:
        transaction.execute("INSERT INTO synapse_rows VALUES (?, 'a', ?)", (row_id, PAYLOAD))

    async def write_until(end: float) -> None:
        nonlocal written
        while time.monotonic() < end:
            async with generator.get_next() as row_id:
                await pool.runInteraction("insert", insert, row_id, db_autocommit=True)
            written += 1

    async def read_once() -> None:
        nonlocal read, position
        after, position = position, generator.get_persisted_upto_position()
        query = "SELECT id, data FROM synapse_rows WHERE id > ? AND id <= ? ORDER BY id"
        rows = await pool.execute("read", query, after, position)
        read += len(rows)

    async def read_until(end: float) -> None:
        while time.monotonic() < end:
            await read_once()
            await make_deferred_yieldable(task.deferLater(reactor, 0.01))

    async def run_for(length: float) -> float:
        before, started = written, time.monotonic()
        jobs: list[Callable[[float], Coroutine[Any, Any, None]]] = [read_until, *[write_until] * width]
        await make_deferred_yieldable(
            defer.gatherResults([run_in_background(job, started + length) for job in jobs])
        )
        return (written - before) / (time.monotonic() - started)

    await run_for(0.5)
    rate = await run_for(seconds)
    await read_once()
    return rate, (written - read, written)


async def in_memory(generator: MultiWriterIdGenerator, count: int, is_stuck: bool) -> float:
    values = itertools.count(2)

    async def without_database(name: str, work: Callable[..., object], **_: object) -> object:
        return None if name.endswith("_update_table") else work(None)

    parts = cast(Any, generator)
    parts._db = SimpleNamespace(runInteraction=without_database)
    parts._sequence_gen = SimpleNamespace(
        get_next_mult_txn=lambda _, many: list(itertools.islice(values, many))
    )
    if is_stuck:
        await generator.get_next().__aenter__()
    started = time.perf_counter()
    for _ in range(count):
        async with generator.get_next():
            pass
    return count / (time.perf_counter() - started)


async def main(reactor: Any, url: str, job: str, size: str, seconds: str = "0") -> None:
    with LoggingContext(name="bench", server_name=SERVER):
        generator, pool = open_generator(reactor, url, int(size) + 1 if job == "write" else 1)
        if job == "write":
            print(json.dumps(await write(reactor, generator, pool, int(size), float(seconds))))
        else:
            print(json.dumps([await in_memory(generator, int(size), job == "stuck"), None]))


if __name__ == "__main__":
    task.react(lambda reactor: defer.ensureDeferred(main(reactor, *sys.argv[1:])))
