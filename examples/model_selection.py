"""Cross-validation, a confusion matrix, ROC, and the bias and variance of kNN. This is plain scikit-learn."""

import numpy as np
from common import new_figure, report, save, steps
from sklearn.datasets import load_digits
from sklearn.metrics import ConfusionMatrixDisplay, RocCurveDisplay
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.neighbors import KNeighborsRegressor
from sklearn.svm import SVC

figure, axes = new_figure(1, 3, figsize=(14, 4.2))
X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), test_size=0.4, random_state=0)
search = GridSearchCV(SVC(), {"C": [1, 10], "gamma": np.geomspace(1e-3, 1e-2, steps(6, 1))}, cv=steps(10, 2)).fit(X, y)
report("accuracy by cross-validation", search.best_score_)
report("accuracy on the test rows", search.score(X_test, y_test))
ConfusionMatrixDisplay.from_estimator(search, X_test, y_test, ax=axes[0], colorbar=False)
roc = RocCurveDisplay.from_estimator(SVC(C=0.1).fit(X, y == 8), X_test, y_test == 8, ax=axes[1], name="is it an 8?")
report("area under the ROC curve", roc.roc_auc)


def truth(x):
    return np.sin(3 * x).sum(axis=1)


def predictions():
    """For each k, from one new training set."""
    x = rng.uniform(-1, 1, (1000, 2))
    y = truth(x) + rng.standard_normal(len(x))
    return [KNeighborsRegressor(k).fit(x, y).predict(queries) for k in sizes]


rng, sizes = np.random.default_rng(0), [1, 2, 4, 8, 16, 32, 64, 128, 256]
queries = rng.uniform(-1, 1, (500, 2))
found = np.array([predictions() for _ in range(steps(100))])
bias, variance = ((found.mean(axis=0) - truth(queries)) ** 2).mean(axis=1), found.var(axis=0).mean(axis=1)
report("the k with the least error", sizes[np.argmin(bias + variance)])
axes[2].loglog(sizes, np.c_[bias, variance, bias + variance], label=["squared bias", "variance", "their sum"])
axes[2].set(xlabel="neighbours", ylim=(1e-3, 2))
axes[2].legend()
save(figure, "model_selection")
