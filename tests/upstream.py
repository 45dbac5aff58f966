"""A pytest plugin for scikit-learn's own tests under the launcher: those that must fail, each with its reason."""

import re

import pytest

EXPECTED = {}


def pytest_collection_modifyitems(items):
    for item in items:
        for reason, patterns in EXPECTED.items():
            if any(re.fullmatch(pattern, f"{item.path.stem}::{item.name}") for pattern in patterns):
                item.add_marker(pytest.mark.xfail(reason=reason, strict=True))
