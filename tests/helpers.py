"""Ways to run a kernel that several families' tests need."""

import os
import pickle
import subprocess
import sys
import textwrap

import joblib
import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_limits


def run_script(source, env=None):
    """Runs Python source in a new process and returns what it printed."""
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(source)], capture_output=True, text=True, timeout=120, env=env
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def extra_megabytes(setup, statement):
    """How far the statement raises the resident memory of a new process, at its peak."""
    if "INSTRUMENTED" in os.environ:
        pytest.skip("sanitizers and emulators take memory of their own")
    return float(
        run_script(f"""
        import re, numpy as np, mlkernels
        def kilobytes(field):
            return int(re.search(field + r":\\s+(\\d+)", open("/proc/self/status").read())[1])
        rng = np.random.default_rng(0)
        {setup}
        open("/proc/self/clear_refs", "w").write("5")
        before = kilobytes("VmRSS")
        {statement}
        print((kilobytes("VmHWM") - before) / 1024)
        """)
    )


def assert_same(actual, expected):
    """Bit for bit, through tuples and ragged arrays."""
    if isinstance(expected, tuple | list) or getattr(expected, "dtype", None) == np.dtype(object):
        for left, right in zip(actual, expected, strict=True):
            assert_same(left, right)
    else:
        np.testing.assert_array_equal(actual, expected, strict=True)


def assert_same_on_any_threads(call):
    results = []
    for threads in (1, 2, 7):
        with threadpool_limits(threads, "openmp"):
            results.append(call())
    assert_same(results[1:], [results[0]] * 2)


def reloaded(model, folder):
    """From a pickle that holds only public names, and from a read-only memory map."""
    saved = pickle.dumps(model)
    assert b"mlkernels." not in saved
    joblib.dump(model, folder / "model")
    return pickle.loads(saved), joblib.load(folder / "model", mmap_mode="r")


def read_only(x):
    x = x.copy()
    x.flags.writeable = False
    return x


def unaligned(x):
    moved = np.zeros(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape)
    moved[...] = x
    return moved


# The same values, as people hold them.
DISGUISES = {
    "list": lambda x: x.tolist(),
    "DataFrame": pd.DataFrame,
    "nullable DataFrame": lambda x: pd.DataFrame(x).astype("Float64"),
    "Fortran order": np.asfortranarray,
    "strided": lambda x: np.repeat(np.repeat(x, 2, 0), 3, 1)[::2, ::3],
    "some columns": lambda x: np.hstack([x, x])[:, : x.shape[1]],
    "reversed": lambda x: x[::-1].copy()[::-1],
    "read-only": read_only,
    "big-endian": lambda x: x.astype(x.dtype.newbyteorder(">")),
    "unaligned": unaligned,
    "objects": lambda x: x.astype(object),
}

BAD_TABLES = {
    "no rows": np.zeros((0, 2)),
    "no columns": np.zeros((3, 0)),
    "scalar": 1.0,
    "None": None,
    "1-D": np.zeros(2),
    "3-D": np.zeros((3, 2, 2)),
    "ragged": [[1, 2], [3]],
    "text": [["1", "2"]] * 3,
    "text objects": np.array([["1", 2]] * 3, object),
    "dates": np.zeros((3, 2), "datetime64[D]"),
    "complex": np.ones((3, 2), complex),
    "NaN": [[0, 1], [2, np.nan], [4, 5]],
    "infinity": np.array([[0, 1], [2, 3], [4, -np.inf]], np.float32),
    "missing": pd.DataFrame([[0, 1], [2, None], [4, 5]], dtype="Int64"),
    "masked": np.ma.masked_equal([[0, 1], [2, 3], [4, 5]], 3),
}
