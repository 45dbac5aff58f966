"""Boosting with pandas categoricals, under cross-validation."""

from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import KFold, cross_val_score

from bench.datasets import flight_table

table = flight_table()
X = table[["month", "day", "sched_dep_time", "sched_arr_time", "flight", "distance", "carrier", "origin", "dest"]]
X = X.astype(dict.fromkeys(["carrier", "origin", "dest"], "category"))
model, folds = HistGradientBoostingClassifier(max_iter=200, random_state=0), KFold(5, shuffle=True, random_state=0)
print(cross_val_score(model, X, table["arr_delay"] > 15, cv=folds, scoring="roc_auc").mean())
