"""A forest on a one-hot DataFrame, with class weights, and its permutation importances."""

import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.inspection import permutation_importance
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

from bench.datasets import flight_table

table = flight_table().sample(100_000, random_state=0)
X = pd.get_dummies(table[["month", "day", "sched_dep_time", "sched_arr_time", "distance", "carrier", "origin"]])
X, X_test, y, y_test = train_test_split(X, table["arr_delay"] > 15, test_size=0.1, random_state=0)
forest = RandomForestClassifier(class_weight="balanced", min_samples_leaf=3, n_jobs=-1, random_state=0).fit(X, y)
found = permutation_importance(forest, X_test, y_test, scoring="roc_auc", n_repeats=3, random_state=0)
print(roc_auc_score(y_test, forest.predict_proba(X_test)[:, 1]), found.importances_mean.max())
