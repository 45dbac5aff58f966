"""The kernels of neural networks, on NumPy arrays. `mlkernels` exports them too."""

import sys

from .._core.exports import on_first_use

_HOMES = {name: "mlkernels" + home for name, home in sys.modules["mlkernels"]._HOMES.items() if home.startswith(".nn.")}
del _HOMES["attention"]  # which here is the package; mlkernels.attention is the function
__all__ = sorted(_HOMES)
__getattr__ = on_first_use(__name__, _HOMES)
