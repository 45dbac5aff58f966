"""The quick mode of each example, under the launcher."""

import math
from pathlib import Path

import pytest

from .test_dropin import ROOT, python

EXAMPLES = sorted({path.stem for path in (ROOT / "examples").glob("*.py")} - {"common", "demo"})


@pytest.mark.parametrize("name", EXAMPLES)
def test_it_runs_and_prints_its_figures(name, tmp_path):
    status, printed, errors = python("-m", "mlkernels", ROOT / f"examples/{name}.py", "--quick", folder=tmp_path)
    assert (status, bool(printed)) == (0, True), errors
    assert all(math.isfinite(float(line.rpartition(": ")[2])) for line in printed.splitlines())
    assert f"{name}.py" in Path(ROOT, "examples/README.md").read_text()
