"""Fast, exact and reproducible CPU kernels for machine learning."""

from ._core.config import show_config
from ._core.matmul import matmul
from ._version import __version__

__all__ = ["__version__", "matmul", "show_config"]
