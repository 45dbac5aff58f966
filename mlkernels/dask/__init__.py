"""Our kernels on dask.distributed, over arrays that are chunked by rows. They need a `Client`."""

from ._clusters import fit_som, gaussian_mixture, kmeans
from ._others import fit_forest, knn, predict

__all__ = ["fit_forest", "fit_som", "gaussian_mixture", "kmeans", "knn", "predict"]
