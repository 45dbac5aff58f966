import ast
import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import mlkernels.sklearn
from mlkernels._core._table import INSTRUCTION_SET

from .helpers import run_script


def test_import_loads_no_heavy_library():
    source = "import sys, mlkernels; print(sorted({'scipy', 'sklearn', 'torch'} & set(sys.modules)))"
    assert run_script(source) == "[]"


def test_info():
    shown = subprocess.check_output([sys.executable, "-m", "mlkernels", "--info"], text=True)
    for fact in (f"instruction set: {INSTRUCTION_SET}", "threads: ", "omp", "numpy: "):
        assert fact in shown


def test_instruction_set_can_be_chosen():
    source = "from mlkernels._core._table import *; print(INSTRUCTION_SET)"
    assert run_script(source, os.environ | {"MLKERNELS_ISA": "baseline"}) == "baseline"
    with pytest.raises(AssertionError, match="MLKERNELS_ISA is 'mmx'"):
        run_script(source, os.environ | {"MLKERNELS_ISA": "mmx"})


@pytest.mark.parametrize("package", [mlkernels, mlkernels.sklearn])
def test_the_stub_names_what_the_package_exports(package):
    stub = ast.parse(Path(package.__file__).with_suffix(".pyi").read_text())
    homes = {name.name: "." + line.module for line in stub.body[:-1] for name in line.names}
    assert homes.items() - package._HOMES.items() <= {("__version__", "._version")}
    assert sorted(ast.literal_eval(stub.body[-1].value)) == dir(package) == sorted(homes)
    assert all(getattr(package, name) for name in homes)


def test_a_limit_set_before_the_first_call_holds():
    source = "import mlkernels, threadpoolctl; threadpoolctl.threadpool_limits(5); mlkernels.show_config()"
    assert "threads: 5" in run_script(source)


def test_a_child_may_be_the_first_to_call():
    source = """
    import multiprocessing, torch, mlkernels
    torch.ones(10**6).sum()
    def product():
        return mlkernels.matmul([[1.0] * 500] * 500, [[1.0] * 500] * 500)[0, 0]
    with multiprocessing.get_context("fork").Pool(1) as pool:
        print(pool.apply(product))
    """
    assert run_script(source) == "500.0"


def test_the_api_reference_is_current():
    docs = Path(__file__).parents[1] / "docs"
    assert runpy.run_path(str(docs / "api.py"))["reference"]() == (docs / "api.md").read_text()
