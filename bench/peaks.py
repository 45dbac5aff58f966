"""Measures what this machine can do: arithmetic in operations a second, and memory in bytes read."""

import ctypes
import os
import runpy
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

from mlkernels._core._table import INSTRUCTION_SET

ROOT = Path(__file__).parent.parent


def best_rate(loop, *arguments):
    loop.restype = ctypes.c_double
    rates, end = [], time.perf_counter() + 2
    while time.perf_counter() < end:
        start, amount = time.perf_counter(), loop(*arguments)
        rates.append(amount / (time.perf_counter() - start))
    return max(rates)


def measure():
    build = runpy.run_path(str(ROOT / "setup.py"))
    flags = {name: flags for sets in build["INSTRUCTION_SETS"].values() for name, flags in sets.items()}
    with tempfile.TemporaryDirectory() as folder:
        command = [os.environ.get("CXX", "c++"), *build["FLAGS"], *flags.get(INSTRUCTION_SET, [])]
        command += ["-fvisibility=default", "-fopenmp", "-shared", "-fPIC", f"-DMLK_ISA={INSTRUCTION_SET}"]
        subprocess.run([*command, "-Icsrc", "bench/peaks.cpp", "-o", f"{folder}/peaks.so"], cwd=ROOT, check=True)
        loops = ctypes.CDLL(f"{folder}/peaks.so")
    data = np.ones(2**27, np.float32)
    float32 = best_rate(loops.float32)
    return {
        "int8": best_rate(loops.int8),
        "float32": float32,
        "float64": float32 / 2,
        "memory": best_rate(loops.memory, ctypes.c_void_p(data.ctypes.data), ctypes.c_long(data.size)),
    }


def available(work, rates):
    """Where there is no byte product, float32 does its work."""
    return {name if rates[name] else "float32": amount for name, amount in work.items()}
