"""A pytest plugin for scikit-learn's own tests under the launcher: those that must fail, each with its reason."""

import re

import pytest

EXPECTED = {
    "equal gains go to another feature, since features are drawn from another stream": [
        "test_graphviz_toy",
        "test_export_text(_feature_class_names_array_support.*)?",
        "test_graphviz_feature_class_names_array_support.*",
        "test_plot_tree_(entropy|gini).*",
        "test_(squared|multinomial)_error_exact_backward_compat",
        r"test_regression_dataset\[42-0.5-absolute_error\]",
    ],
    "ties go to the lowest index": ["test_k_and_radius_neighbors_duplicates.*"],
    "equal gains round differently for a row of weight 2 and for two rows": [
        r"test_sample_weight_effect\[42-multiclass_classification\]",
    ],
    "a bound on one seed's random trees, which come from another stream": ["test_distribution"],
    "values closer than 1e-7 can be split": ["test_almost_constant_feature.*"],
    "a random split may part the missing values from all others": [
        "test_random_splitter_missing_values_uses.*single-non-missing."
    ],
    "compares LIBSVM's solution with ours more closely than tol": [
        "test_svc_clone_with_callable_kernel",
        r"test_svm_with_infinite_C\[42-inf.-SVR-.*",
    ],
    "the overflow is refused before the work, in other words": ["test_svc_nonfinite_params.*"],
    "a component of one row has a variance of exactly 0, not of rounding": [
        "test_gaussian_mixture_setting_best_params"
    ],
    "expects a failure that does not happen here": ["test_huge_allocations", "test_predict_sparse_ball_kd_tree.*"],
    "looks at private steps that are not taken here": [
        r"test_auto_algorithm\[.*-kd_tree\]",
        "test_gaussian_mixture_all_init_does_not_estimate_gaussian_parameters.*",
        "test_early_stopping_with_sample_weights",
        "test_backend_respected",
    ],
}


def pytest_collection_modifyitems(items):
    for item in items:
        for reason, patterns in EXPECTED.items():
            if any(re.fullmatch(pattern, item.name) for pattern in patterns):
                item.add_marker(pytest.mark.xfail(reason=reason, strict=True))
