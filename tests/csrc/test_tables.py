"""The objects built from csrc/, including those for a CPU that this machine is not."""

import os
import runpy
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BUILD = runpy.run_path(str(ROOT / "setup.py"))
ARM_COMPILER, EMULATOR = "aarch64-linux-gnu-g++", "qemu-aarch64"


@pytest.fixture(scope="module")
def arm_program(tmp_path_factory):
    if not (shutil.which(ARM_COMPILER) and shutil.which(EMULATOR)):
        (pytest.fail if "CI" in os.environ else pytest.skip)("needs Debian's g++-aarch64-linux-gnu and qemu-user")
    folder = tmp_path_factory.mktemp("arm")
    sets = {"baseline": [], **BUILD["INSTRUCTION_SETS"]["aarch64"]}
    sources = {name: ["csrc/table.cpp", f"-DMLK_ISA={name}", *flags] for name, flags in sets.items()}
    sources |= {"dispatch": ["csrc/dispatch.cpp"], "main": ["tests/csrc/check_tiles.cpp", "-Icsrc"]}

    def build(name):
        command = [ARM_COMPILER, *BUILD["FLAGS"], "-c", *sources[name], "-o", folder / f"{name}.o"]
        subprocess.run(command, cwd=ROOT, check=True)
        return folder / f"{name}.o"

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        subprocess.run([ARM_COMPILER, "-static", *pool.map(build, sources), "-o", folder / "check"], check=True)
    return folder / "check"


@pytest.mark.parametrize(("cpu", "table"), [("neoverse-n1", "neon"), ("cortex-a53", "baseline")])
def test_arm_tiles_agree_with_scalar_loops(arm_program, cpu, table):
    done = subprocess.run([EMULATOR, "-cpu", cpu, arm_program], capture_output=True, text=True, timeout=300)
    assert (done.stdout.strip(), done.returncode) == (table, 0)


def test_each_object_exports_its_table_and_nothing_else():
    """A weak symbol would let the linker hand one instruction set's code to another."""
    objects = list(ROOT.glob("build/temp.*/*/csrc/table.o"))
    assert objects, "run `make build` first"
    for path in objects:
        symbols = subprocess.check_output(["nm", "--demangle", "--defined-only", path], text=True).splitlines()
        shared = [line.split(maxsplit=2)[2] for line in symbols if line.split()[1] not in "tdrb"]
        assert shared == [f"mlk::{path.parts[-3]}_table"]
        assert not any("_GLOBAL__sub_I" in line for line in symbols)
