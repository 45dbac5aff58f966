"""k-means on two one-thread workers: in memory, and over a data set that is four times their memory."""

import functools

import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster, wait

import mlkernels
import mlkernels.dask

from .datasets import fashion, gaussian
from .race import turn

WORKER_BYTES = 600e6
CASES = {
    "Gaussian 1000000x64, k=1000": (lambda: gaussian(1_000_000, 64), 1000),
    "fashion 60000x784, k=256": (lambda: fashion("train"), 256),
}


@pytest.fixture
def client(request):
    options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": request.param, "silence_logs": 40}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as connected:
        yield connected


@pytest.mark.parametrize("client", ["auto"], indirect=True)
@pytest.mark.parametrize("name", CASES)
def test_in_memory(name, client):
    X, k = CASES[name][0](), CASES[name][1]
    halves = zip(np.array_split(X, 2), client.nthreads(), strict=True)
    rows = da.concatenate(
        [da.from_delayed(client.scatter(half, workers=[worker]), half.shape, X.dtype) for half, worker in halves]
    )
    wait(rows := rows.persist())
    options = {"init": X[:k], "max_iter": 10, "tol": 0}
    calls = (
        functools.partial(mlkernels.dask.kmeans, rows, k, **options),
        functools.partial(mlkernels.kmeans, X, k, **options),
    )
    ours, alone = np.min([[turn(call, 1) for call in calls] for _ in range(3)], axis=0)
    print(f"\n| {name} | {ours:.2f} s | {alone:.2f} s | {ours / alone:.2f} |")
    peer = pytest.importorskip("dask_ml.cluster").KMeans(k, **options)
    seconds = turn(lambda: peer.fit(rows.rechunk((25_000, -1))), 1)
    print(f"| dask-ml | {seconds:.2f} s | {seconds / ours:.1f} |")


@pytest.mark.parametrize("client", [WORKER_BYTES], indirect=True)
def test_beyond_memory(client, tmp_path):
    shape = int(4 * 2 * WORKER_BYTES / (64 * 4)), 64
    da.random.default_rng(0).random(shape, np.float32, chunks=(125_000, 64)).to_zarr(
        tmp_path / "rows", compressors=None
    )
    rows, workers = da.from_zarr(tmp_path / "rows"), client.nthreads()
    seconds = turn(functools.partial(mlkernels.dask.kmeans, rows, 100, init=rows[:100].compute(), max_iter=3, tol=0), 1)
    assert client.nthreads() == workers, "a worker ran out of memory"
    print(f"\n| {rows.nbytes / 1e9:.1f} GB of Zarr, k=100 | {seconds / 4:.1f} s a pass |")
