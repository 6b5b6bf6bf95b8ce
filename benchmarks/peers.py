"""What a user could run in place of flowshift."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, eigsh

DENSE_NODES = 500


def lad_spectrum(matrix: sparse.csr_array) -> np.ndarray:
    """The signature of LAD (Huang, Hitti, Rabusseau and Rabbany, KDD 2020): the singular values of
    the bipartite graph's Laplacian, all of a small one's and the top six of a large one's."""
    height, size = matrix.shape[0], sum(matrix.shape)
    degrees = np.concatenate([matrix.sum(axis=1), matrix.sum(axis=0)])
    if not degrees.any():
        return np.zeros(size if size <= DENSE_NODES else 6)
    if size <= DENSE_NODES:
        laplacian = np.diag(degrees)
        laplacian[height:, :height] = -matrix.toarray().T
        values = np.linalg.eigvalsh(laplacian)  # reads the lower triangle
    else:
        transposed = matrix.T

        def times(vector):
            across = matrix @ vector[height:], transposed @ vector[:height]
            return degrees * vector - np.concatenate(across)

        laplacian = LinearOperator((size, size), times, dtype=float)
        start = np.random.default_rng(0).random(size)
        values = eigsh(laplacian, 6, v0=start, return_eigenvectors=False)
    return np.sort(values)[::-1] / np.linalg.norm(values)


class PageHinkleyOnNodes:
    """One of river's Page-Hinkley tests for each sender's and each receiver's share of the flow."""

    def __init__(self, nodes: int, **settings: float) -> None:
        from river.drift import PageHinkley

        self.tests = [PageHinkley(**settings) for _ in range(nodes)]

    def update(self, values: np.ndarray) -> bool:
        drifted = False
        for test, value in zip(self.tests, values.tolist(), strict=True):
            test.update(value)
            drifted |= test.drift_detected
        return drifted


def node_shares(matrix: sparse.csr_array) -> np.ndarray:
    totals = np.concatenate([matrix.sum(axis=1), matrix.sum(axis=0)])
    return 2 * totals / (totals.sum() or 1)
