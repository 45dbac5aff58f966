"""A grid search over an SVC in a pipeline, on two workers."""

from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from bench.datasets import fashion, fashion_labels

X, X_test, y, y_test = train_test_split(fashion("t10k", 7000), fashion_labels("t10k", 7000), random_state=0)
grid = {"svc__C": [1, 10], "svc__gamma": ["scale", 3e-4]}
search = GridSearchCV(make_pipeline(StandardScaler(), SVC()), grid, cv=3, n_jobs=2).fit(X, y)
print(search.best_score_, search.score(X_test, y_test))
