"""`install`, and the launcher."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from joblib import Parallel, delayed
from sklearn import cluster, kernel_approximation, kernel_ridge, manifold, metrics, mixture, neighbors, svm
from sklearn.metrics import silhouette_samples
from sklearn.metrics.pairwise import pairwise_kernels

import mlkernels
from mlkernels._core.report import CALLS
from mlkernels.sklearn._patches import table

from .helpers import run_script

ROOT = Path(__file__).parents[1]
X = np.random.default_rng(0).standard_normal((200, 4))
y = (X[:, 0] > 0).astype(int)
FACTS = """
import atexit, pickle, sys
class Own: pass
print(sys.argv, sys.path[0], __name__, globals().get("__file__"), __package__, __spec__ and __spec__.name)
print(sorted({"numpy", "sklearn", "torch"} & sys.modules.keys()))
atexit.register(lambda: print(pickle.dumps(Own())))
def fail(): exec(sys.argv[-1])
fail()
"""


@pytest.fixture
def installed():
    mlkernels.install()
    CALLS.clear()
    yield
    mlkernels.uninstall()


def python(*arguments, folder):
    env = os.environ | {"PYTHONPATH": str(ROOT)}
    done = subprocess.run(
        [sys.executable, *arguments], cwd=folder, env=env, capture_output=True, text=True, timeout=200
    )
    return done.returncode, done.stdout, done.stderr


@pytest.mark.parametrize(
    "program", [["app/script.py"], ["-m", "app.script"], ["app"], ["-c", FACTS]], ids=lambda each: each[0]
)
@pytest.mark.parametrize("ending", ["pass", "sys.exit(7)", "sys.exit('no')", "1 / 0", "raise KeyboardInterrupt"])
def test_the_launcher_behaves_as_python_does(program, ending, tmp_path):
    (tmp_path / "app").mkdir()
    for name in "script.py", "__main__.py":
        (tmp_path / "app" / name).write_text(FACTS)
    arguments = *program, "--report", "-h", ending
    assert python("-m", "mlkernels", *arguments, folder=tmp_path) == python(*arguments, folder=tmp_path)


def test_the_launcher_on_broken_programs(tmp_path):
    (tmp_path / "bad.py").write_text("def (")
    assert python("-m", "mlkernels", "bad.py", folder=tmp_path) == python("bad.py", folder=tmp_path)
    for arguments in ["missing.py"], ["--fast", "bad.py"], ["-m"]:
        status, _, message = python("-m", "mlkernels", *arguments, folder=tmp_path)
        assert (status, arguments[0] in message) == (2, True)


def test_the_report_covers_workers_and_a_script_sets_its_own_threads(tmp_path):
    (tmp_path / "search.py").write_text("""
import os, subprocess, sys
os.environ["OMP_NUM_THREADS"] = "5"
from sklearn import datasets, model_selection, neighbors
from mlkernels._core._jobs import default_threads
import joblib
print(default_threads())
del os.environ["OMP_NUM_THREADS"]
with joblib.parallel_config("loky", inner_max_num_threads=3):
    print(*joblib.Parallel(2)([joblib.delayed(default_threads)()]))
    grid = {"metric": ["euclidean", "canberra"]}
    model_selection.GridSearchCV(neighbors.KNeighborsRegressor(), grid, cv=3, refit=False, n_jobs=2).fit(
        *datasets.load_iris(return_X_y=True))
subprocess.run([sys.executable, "-c", "import sys; print('mlkernels' in sys.modules)"])
""")
    status, printed, report = python("-u", "-m", "mlkernels", "--report", "search.py", folder=tmp_path)
    assert (status, printed.split()) == (0, ["5", "3", "False"])
    assert "KNeighborsRegressor.kneighbors 3 3 the metric or its parameters" in " ".join(report.split())


def test_workers_follow_uninstall(installed):
    def is_patched():
        from sklearn.svm import SVC

        return hasattr(SVC._dense_fit, "accelerated")

    assert Parallel(2)([delayed(is_patched)()] * 4) == [True] * 4
    mlkernels.uninstall()
    assert Parallel(2)([delayed(is_patched)()] * 4) == [False] * 4


@pytest.mark.parametrize("first", ["from mlkernels.sklearn import KMeans", "import sklearn.ensemble", "pass"])
def test_any_order_of_imports(first):
    source = f"""
    import mlkernels
    mlkernels.load_ipython_extension(None)
    {first}
    from sklearn.cluster import KMeans
    from mlkernels._core.report import CALLS
    KMeans(1).fit([[0.0]])
    mlkernels.unload_ipython_extension(None)
    KMeans(1).fit([[0.0]])
    print(dict(CALLS))
    """
    assert run_script(source) == "{('KMeans.fit', ''): 1}"


USES = {
    "LocalOutlierFactor.kneighbors": lambda: neighbors.LocalOutlierFactor().fit(X).negative_outlier_factor_,
    "NearestNeighbors.radius_neighbors": lambda: cluster.DBSCAN(0.8).fit_predict(X),
    "NearestNeighbors.kneighbors": lambda: manifold.Isomap(n_neighbors=9).fit(X).dist_matrix_,
    "silhouette_samples": lambda: [*silhouette_samples(X=X, labels=y), metrics.silhouette_score(X, y, metric="cosine")],
    "pairwise_distances_argmin_min": lambda: metrics.pairwise_distances_argmin_min(X, X[:9] + 1, axis=0, metric="l1"),
    "pairwise_distances_argmin": lambda: metrics.pairwise_distances_argmin(X, X[:9]),
    "rbf_kernel": lambda: kernel_ridge.KernelRidge(kernel="rbf").fit(X, y).predict(X[:99]),
    "polynomial_kernel": lambda: kernel_approximation.Nystroem("poly", degree=9, random_state=0).fit_transform(X) ** 2,
    "sigmoid_kernel": lambda: pairwise_kernels(X, metric="sigmoid", gamma=0.3),
}


@pytest.mark.parametrize("operation", USES)
def test_shared_entry_points(operation, installed):
    ours = USES[operation]()
    assert CALLS[operation, ""] > 0
    mlkernels.uninstall()
    CALLS.clear()
    np.testing.assert_allclose(ours, USES[operation](), rtol=1e-6, atol=1e-6)
    assert not CALLS


def test_subclasses_gain_unless_they_change_the_algorithm(installed):
    class Plain(mixture.GaussianMixture):
        pass

    class Frozen(mixture.GaussianMixture):
        def _m_step(self, *_, **__):
            pass

    assert Frozen(means_init=[[9] * 4]).fit(X).means_.tolist() == [[9] * 4]
    np.testing.assert_allclose(Plain(means_init=[[9] * 4]).fit(X).means_, [X.mean(axis=0)])
    assert CALLS["Plain.fit", ""] == CALLS["Frozen.fit", "a subclass overrides a private method"] == 1


def test_a_model_fitted_under_it_needs_no_mlkernels(installed):
    models = [each.fit(X, y) for each in (svm.SVC(), neighbors.KNeighborsClassifier(), cluster.KMeans())]
    assert b"mlkernels" not in pickle.dumps(models)
    found = [model.predict(X) for model in models]
    mlkernels.uninstall()
    np.testing.assert_array_equal([model.predict(X) for model in pickle.loads(pickle.dumps(models))], found)


def test_the_docs_list_the_declarations():
    assert table() in (ROOT / "docs/sklearn.md").read_text(), "paste in the output of `python -m mlkernels --list`"
