"""Fills NUMBA_CACHE_DIR while the image is built, so that no container has to compile."""

from typing import get_args

from flowshift.core import detector
from flowshift.core.communities import search

detector.compile_kernels()
for method in get_args(search.Method):
    search.compile_kernels(method)
