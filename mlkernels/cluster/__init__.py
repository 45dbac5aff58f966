"""k-means, Gaussian mixtures and silhouettes."""
