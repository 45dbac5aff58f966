"""Choosing the number of clusters by silhouette and by BIC."""

from sklearn.cluster import KMeans
from sklearn.metrics import silhouette_score
from sklearn.mixture import GaussianMixture
from sklearn.preprocessing import StandardScaler

from bench.datasets import letter

X, sizes = StandardScaler().fit_transform(letter()), range(5, 30, 5)
silhouettes = [silhouette_score(X, KMeans(k, n_init=5, random_state=0).fit_predict(X)) for k in sizes]
criteria = [GaussianMixture(k, reg_covar=1e-3, random_state=0).fit(X).bic(X) for k in sizes]
print(max(silhouettes), min(criteria) / 1e6)
