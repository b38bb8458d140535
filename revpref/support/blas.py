"""Keeping linear algebra on one thread."""

import functools
from contextlib import AbstractContextManager
from typing import Any

from threadpoolctl import ThreadpoolController


@functools.cache
def _controller() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  Its BLAS must be loaded to be found.

    return ThreadpoolController()


def one_blas_thread() -> AbstractContextManager[Any]:
    """Make sums repeat bit for bit. At our sizes it is also faster: numpy's and scipy's pools fight."""
    return _controller().limit(limits=1, user_api="blas")
