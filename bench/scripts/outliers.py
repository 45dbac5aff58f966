"""Unusual flights, by LocalOutlierFactor and by DBSCAN."""

from sklearn.cluster import DBSCAN
from sklearn.neighbors import LocalOutlierFactor
from sklearn.preprocessing import StandardScaler

from bench.datasets import flight_table

columns = ["month", "day", "dep_time", "dep_delay", "arr_time", "arr_delay", "air_time", "distance"]
X = StandardScaler().fit_transform(flight_table()[columns].sample(150_000, random_state=0))
print((LocalOutlierFactor(n_neighbors=20).fit_predict(X) == -1).mean())
print((DBSCAN(eps=0.5, min_samples=10).fit_predict(X) == -1).mean())
