import os

import numpy as np
import pytest
from hypothesis import settings


def examples(count):
    """Settings for a property test, which has fewer examples under a sanitizer or an emulator."""
    return settings(max_examples=count // 10 if "INSTRUMENTED" in os.environ else count)


settings.register_profile("seeded", examples(150), derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=[np.float32, np.float64])
def dtype(request):
    return request.param
