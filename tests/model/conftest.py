import os

import pytest
from threadpoolctl import threadpool_limits

# PyOD would spend many seconds compiling a distance function that is called a few times.
os.environ.setdefault("NUMBA_DISABLE_JIT", "1")


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    """On small arrays and busy cores, the libraries' threads mostly wait for each other."""
    with threadpool_limits(1):
        yield
