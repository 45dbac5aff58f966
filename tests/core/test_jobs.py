"""Threads, interrupts, forks and progress, seen through the public functions."""

import ctypes
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from threadpoolctl import threadpool_info, threadpool_limits

from mlkernels import NeighborIndex, knn, matmul
from mlkernels._core._jobs import default_threads, threads_for
from mlkernels._core.machine import cpu_quota, memory_limit

from ..helpers import assert_same, run_script

SEARCH = """
rows = np.random.default_rng(0).normal(size=(3000, 20))
def search():
    return int(mlkernels.knn(rows, rows, 1)[1].sum())
"""
ALL_ROWS = str(sum(range(3000)))


def endless_search(**options):
    """Hours of work, in tasks of many seconds each."""
    rows = np.broadcast_to(np.linspace(0, 1, 2000), (100_000, 2000))
    return knn(rows, rows, 1, metric="minkowski", p=1.5, **options)


@pytest.mark.parametrize(("n_jobs", "expected"), [(None, 7), (-1, 7), (-2, 6), (-99, 1), (3, 3), (99, 7)])
def test_n_jobs_caps_the_openmp_limit(n_jobs, expected):
    with threadpool_limits(7, "openmp"):
        assert threads_for(1e9, n_jobs) == expected
        assert threads_for(1000, n_jobs) == 1


def test_default_follows_the_environment_and_affinity():
    source = "import os; from mlkernels._core._jobs import *; {}; print(default_threads())"
    plain = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    assert run_script(source.format("pass"), plain | {"OMP_NUM_THREADS": "5"}) == "5"
    assert run_script(source.format("os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])"), plain) == "1"


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, None),
        ({"cpu.max": "max 100000\n"}, None),
        ({"cpu.max": "250000 100000\n"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, None),
        ({"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
    ],
)
def test_cpu_quota(files, expected, tmp_path):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert cpu_quota(tmp_path) == expected


def test_memory_limit_of_a_container(tmp_path):
    (tmp_path / "memory.max").write_text("4096\n")
    assert memory_limit(tmp_path) == 4096


def test_python_threads_share_an_index(rng):
    rows = rng.normal(size=(5000, 24))
    index, expected = NeighborIndex(rows), knn(rows, rows[:500], 5)
    with ThreadPoolExecutor(6) as pool:
        assert_same(list(pool.map(lambda _: index.query(rows[:500], 5), range(18))), [expected] * 18)


@pytest.mark.parametrize("threads", [1, 3])
def test_ctrl_c_stops_a_long_call(threads):
    # The timer can fire only if the search has released the GIL.
    threading.Timer(0.5, signal.raise_signal, [signal.SIGINT]).start()
    with threadpool_limits(threads, "openmp"), pytest.raises(KeyboardInterrupt):
        endless_search()
    assert knn([[0], [2]], [[3]], 1)[1] == 1


def test_progress_rises_to_the_total(rng):
    reports = []

    def report(done, total):
        reports.append((done, total))
        time.sleep(0.01)

    rows = rng.normal(size=(4000, 30))
    knn(rows, rows, 1, metric="minkowski", p=1.5, progress=report)
    assert reports == sorted(set(reports))
    assert reports[-1] == (4000, 4000)


def test_an_error_in_progress_ends_the_call(rng):
    rows = rng.normal(size=(20_000, 10))
    with pytest.raises(ZeroDivisionError):
        knn(rows, rows, 1, metric="minkowski", p=1.5, progress=lambda done, total: 1 / 0)


def test_progress_bar(capsys):
    knn([[0], [1]], None, 1, progress=True)
    assert "2/2" in capsys.readouterr().err


@pytest.mark.parametrize("modules", ["mlkernels", "torch, mlkernels", "mlkernels, torch"])
def test_fork_after_use(modules):
    source = f"import multiprocessing, numpy as np, {modules}\n{SEARCH}"
    source += "first = search()\nwith multiprocessing.get_context('fork').Pool(2) as pool:\n"
    source += "    print(first, pool.apply(search), search())"
    assert run_script(source, os.environ | {"OMP_NUM_THREADS": "3"}).split() == [ALL_ROWS] * 3


def flushing_by_thread():
    """Whether each of OpenMP's threads flushes tiny results to zero, asked through the runtime itself."""
    [runtime] = {
        pool["filepath"]
        for pool in threadpool_info()
        if pool["user_api"] == "openmp" and "scikit" not in pool["filepath"]
    }
    modes, tiny = {}, 1e-300

    @ctypes.CFUNCTYPE(None, ctypes.c_void_p)
    def probe(_):
        modes[threading.get_native_id()] = tiny * 1e-10 == 0

    ctypes.CDLL(runtime).GOMP_parallel(probe, None, default_threads(), 0)
    return modes


@pytest.mark.parametrize("flush", [False, True])
def test_floating_point_mode_is_borrowed_and_left_as_found(flush):
    tiny = np.full((300, 300), 1e-21, np.float32)
    flushing_by_thread()  # the workers exist before the mode changes
    torch.set_flush_denormal(flush)
    try:
        before = flushing_by_thread()
        product = matmul(tiny, tiny)
        assert flushing_by_thread() == before
    finally:
        torch.set_flush_denormal(False)
    assert np.all((product == 0) == flush)
