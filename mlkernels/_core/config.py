"""What a bug report needs to know."""

import platform

from .._version import __version__
from ._jobs import default_threads
from ._table import INSTRUCTION_SET, USABLE_INSTRUCTION_SETS


def show_config() -> None:
    """Prints the instruction set, the number of threads, the OpenMP runtime and the versions in use."""
    from importlib.metadata import distributions

    from threadpoolctl import threadpool_info

    runtimes = [pool["filepath"] for pool in threadpool_info() if pool["user_api"] == "openmp"]
    facts = {
        "mlkernels": __version__,
        "instruction set": f"{INSTRUCTION_SET} (this CPU runs {', '.join(USABLE_INSTRUCTION_SETS)})",
        "threads": default_threads(),
        "OpenMP runtime": ", ".join(runtimes),
        "platform": platform.platform(),
        "Python": platform.python_version(),
    }
    for name in ("numpy", "scipy", "threadpoolctl", "scikit-learn", "torch"):
        facts[name] = next((found.version for found in distributions(name=name)), "not installed")
    for name, fact in facts.items():
        print(f"{name:>15}: {fact}")
