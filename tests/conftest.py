import os

import numpy as np
import pytest
from hypothesis import settings

N_EXAMPLES = 15 if "INSTRUMENTED" in os.environ else 150
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=N_EXAMPLES)
settings.load_profile("seeded")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=[np.float32, np.float64])
def dtype(request):
    return request.param
