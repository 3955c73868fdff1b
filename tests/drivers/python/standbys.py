"""Where the reads of psycopg and asyncpg go, and what each makes of a lost server."""

import asyncio
import os

import asyncpg
import psycopg

STANDBY = os.environ["STANDBY"]
WHICH = "select current_setting('port')"
LOSE = "select pg_terminate_backend(pg_backend_pid())"


def with_psycopg() -> None:
    client = psycopg.connect(autocommit=True)
    for _ in range(8):
        assert client.execute(f"{WHICH} where %s", [True]).fetchone() == (STANDBY,)
    client.autocommit = False
    for read_only in (True, False, True):
        client.read_only = read_only
        with client.cursor("mine") as cursor:
            assert (cursor.execute(WHICH).fetchone() == (STANDBY,)) == read_only
        try:
            client.execute(LOSE)
            raise AssertionError("no error")
        except psycopg.errors.SerializationFailure:
            client.rollback()


async def with_asyncpg() -> None:
    client = await asyncpg.connect()
    for read_only in (True, False, True):
        assert await client.fetchval(f"{WHICH} where $1", True) == STANDBY
        try:
            async with client.transaction(readonly=read_only):
                assert [row[0] == STANDBY async for row in client.cursor(WHICH)] == [read_only]
                await client.fetchval(LOSE)
            raise AssertionError("no error")
        except asyncpg.SerializationError:
            pass
    try:
        await client.fetchval(LOSE)
        raise AssertionError("no error")
    except asyncpg.TransactionResolutionUnknownError:
        assert await client.fetchval(WHICH) == STANDBY


with_psycopg()
asyncio.run(with_asyncpg())
print("done")
