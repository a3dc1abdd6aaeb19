import random

import psycopg
import pytest
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool, ConnectionPool

from redraft.errors import StorageError
from redraft.store.base import PutOp
from redraft.store.postgres import AsyncPostgresStore, PostgresStore

NS = ("a",)


def numbers(texts):
    return [[float(part) for part in text.split()] for text in texts]


INDEX = {"dims": 2, "embed": numbers, "fields": ["at"]}


async def test_connections_and_pools_of_either_kind_serve(empty_url):
    async def check(store, key):
        await store.aput(NS, key, {"by": key})
        assert [item.key for item in store.search(NS, filter={"by": key})] == [key]

    with psycopg.connect(empty_url, row_factory=dict_row) as conn:
        await check(PostgresStore(conn), "connection")
    with psycopg.connect(empty_url, autocommit=True) as conn, conn.pipeline() as pipe:
        await check(PostgresStore(conn, pipe=pipe), "pipeline")
    with ConnectionPool(empty_url, min_size=1) as pool:
        await check(PostgresStore(pool), "pool")
    async with await psycopg.AsyncConnection.connect(empty_url) as conn:
        await check(AsyncPostgresStore(conn), "async connection")
    async with AsyncConnectionPool(empty_url, min_size=1, open=False) as pool:
        await check(AsyncPostgresStore(pool), "async pool")
    with PostgresStore.from_conn_string(empty_url, pipeline=True, pool_config={"max_size": 2}) as store:
        assert len(store.search(NS)) == 5


def test_the_store_goes_on_after_a_restart(postgres_cluster, empty_url):
    with PostgresStore.from_conn_string(empty_url) as store:
        store.put(NS, "k", {"n": 1})
        postgres_cluster.restart()
        assert store.get(NS, "k").value == {"n": 1}


def test_without_pgvector_only_semantic_search_is_refused(postgres_cluster, postgres_url):
    with psycopg.connect(postgres_url) as conn:
        conn.execute("CREATE ROLE store_user LOGIN; GRANT ALL ON SCHEMA public TO store_user")
    url = postgres_url.replace("postgres@", "store_user@")
    with PostgresStore.from_conn_string(url, index=INDEX) as store, pytest.raises(StorageError) as caught:
        store.setup()
    assert caught.match(r"needs the pgvector extension.*CREATE EXTENSION vector")
    with PostgresStore.from_conn_string(url) as store:
        store.put(NS, "k", {})
        assert store.list_namespaces() == [NS]


@pytest.mark.parametrize(
    ("distance", "scores"),
    [("cosine", [0.8, 0.6]), ("l2", [-(0.4**0.5), -(20**0.5)]), ("inner_product", [3, 0.8])],
)
def test_distances(empty_url, distance, scores):
    with PostgresStore.from_conn_string(empty_url, index={**INDEX, "distance_type": distance}) as store:
        store.put(NS, "long", {"at": "3 4"})
        store.put(NS, "short", {"at": "0.8 0.6"})
        assert [item.score for item in store.search(NS, query="1 1e-60")] == pytest.approx(scores, abs=1e-5)


@pytest.mark.parametrize(
    "ann", [{"kind": "hnsw", "m": 8}, {"vector_type": "halfvec"}, {"kind": "ivfflat", "nlist": 1}]
)
def test_an_approximate_index_is_used_and_never_shortens_a_page(empty_url, ann):
    rng = random.Random(0)
    with psycopg.connect(empty_url, options="-c enable_sort=off") as conn, conn.transaction():
        store = PostgresStore(conn, index={**INDEX, "ann_index_config": ann})
        store.batch([PutOp(NS, str(n), {"at": f"{rng.random()} 1"}) for n in range(150)])
        store.put(NS, "near", {"at": "1 0"})
        store.put(NS, "far", {"at": "-1 0", "rare": True})
        assert store.search(NS, query="1 0")[0].key == "near"
        [(scans,)] = conn.execute(
            "SELECT pg_stat_get_xact_numscans(oid) FROM pg_class WHERE relname ~ '^redraft_store_(hnsw|ivf)'"
        )
        assert scans == 1
        assert [item.key for item in store.search(NS, query="1 0", filter={"rare": True})] == ["far"]


@pytest.mark.parametrize("setting", [{"distance_type": "taxi"}, {"ann_index_config": {"kind": "tree"}}])
def test_an_unknown_index_setting_is_refused(empty_url, setting):
    with pytest.raises(ValueError, match="must be one of"):
        PostgresStore(empty_url, index={**INDEX, **setting})
