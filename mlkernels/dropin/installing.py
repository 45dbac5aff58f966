"""`install` and `uninstall`. A part of another library is patched once it has been imported, and not before."""

from __future__ import annotations

import importlib
import sys
from contextlib import ExitStack
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# For each of scikit-learn's packages, the modules of `mlkernels.sklearn` that declare what we do for it.
SKLEARN = {
    "sklearn.cluster": ["_cluster"],
    "sklearn.decomposition": ["_decomposition"],
    "sklearn.ensemble": ["_forests", "_boosting"],
    "sklearn.linear_model": ["_linear"],
    "sklearn.metrics": ["_metrics"],
    "sklearn.mixture": ["_mixture"],
    "sklearn.neighbors": ["_neighbors"],
    "sklearn.svm": ["_svm"],
    "sklearn.tree": ["_trees"],
}
# For each of their modules, ours. Its `patch` is given that name.
PATCHERS = {
    "joblib": "mlkernels.dropin.workers",
    "torch": "mlkernels.torch._patches",
    **dict.fromkeys(SKLEARN, "mlkernels.sklearn._patches"),
}

undoing = ExitStack()


class Watcher:
    """A finder of modules that changes nothing about them, but learns when each has run."""

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in PATCHERS:
            return None
        finders = (finder for finder in sys.meta_path if finder is not Watcher)
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        loader: Any = spec and spec.loader

        def run_and_patch(module: ModuleType) -> None:
            del loader.exec_module  # which leaves its class's
            loader.exec_module(module)
            if parent := name.rpartition(".")[0]:  # as the import system is about to
                setattr(sys.modules[parent], name.rpartition(".")[2], module)
            if is_installed():
                patch(name)

        if loader is not None:
            loader.exec_module = run_and_patch
        return spec


def patch(name: str) -> None:
    importlib.import_module(PATCHERS[name]).patch(name)


def is_installed() -> bool:
    return Watcher in sys.meta_path


def install() -> None:
    """Makes scikit-learn and torch use our kernels, in this process and in joblib's workers.

    It works before or after they are imported, and on models and classes that already exist.
    """
    if not is_installed():
        loaded = [name for name in PATCHERS if sys.modules.get(name)]
        sys.meta_path.insert(0, Watcher)
        undoing.callback(sys.meta_path.remove, Watcher)
        for name in loaded:
            patch(name)


def uninstall() -> None:
    """Undoes `install`. Models that were fitted meanwhile keep working."""
    undoing.close()


def load_ipython_extension(shell: object) -> None:
    """`%load_ext mlkernels`."""
    install()


def unload_ipython_extension(shell: object) -> None:
    uninstall()


def replace(owner: object, name: str, value: object) -> None:
    if isinstance(owner, type) and name not in vars(owner):
        undoing.callback(delattr, owner, name)
    else:
        undoing.callback(setattr, owner, name, getattr(owner, name))
    setattr(owner, name, value)
