import os
import subprocess
import sys

import pytest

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
