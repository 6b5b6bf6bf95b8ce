"""Each peer's alerts on a stream, at each of its thresholds, kept on disk between runs.

Every peer gets help that flowshift does not: the season is taken out with the whole stream's
hindsight, scores are scaled by the whole stream's noise, and a run of alerts counts as one.
"""

import json
from hashlib import sha256
from importlib.metadata import version
from itertools import product
from pathlib import Path

import numpy as np
import peers
from detection_cases import WINDOW, Case
from scipy import sparse

CACHE = Path(__file__).parents[1] / ".cache" / "benchmarks"
COMPONENTS = 30
Alerts = dict[str, list[int]]  # by setting


def peer_alerts(case: Case) -> dict[str, Alerts]:
    key = sha256(f"{version('river')} {version('ruptures')}".encode())
    for source in (__file__, peers.__file__):
        key.update(Path(source).read_bytes())
    for array in (case.counts.toarray(), case.pairs.rows, case.pairs.columns, case.phases()):
        key.update(array.tobytes())
    path = CACHE / f"{key.hexdigest()[:24]}.json"
    if not path.exists():
        roots = _root_shares(case)
        pairs, shares = case.pairs, np.maximum(roots, 0) ** 2
        shape = len(pairs.sources), len(pairs.targets)
        matrices = [sparse.csr_array((row, (pairs.rows, pairs.columns)), shape) for row in shares]
        found = {"KernelCPD": _kernel_cpd(roots), "LAD": _lad(matrices), "river": _river(matrices)}
        CACHE.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(".part")
        draft.write_text(json.dumps(found))
        draft.replace(path)
    return json.loads(path.read_text())


def _root_shares(case: Case) -> np.ndarray:
    """The square root of each pair's share of its period, less the season."""
    counts, phases = case.counts.toarray(), case.phases()
    roots = np.sqrt(counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-300))
    usual = roots.mean(axis=0)
    for phase in np.unique(phases):
        roots[phases == phase] -= roots[phases == phase].mean(axis=0) - usual
    return roots


def _once(alerts) -> list[int]:
    """Without those that come within a window of the last one kept."""
    kept: list[int] = []
    for at in alerts:
        if not kept or at - kept[-1] >= WINDOW:
            kept.append(int(at))
    return kept


def _kernel_cpd(roots: np.ndarray) -> Alerts:
    from ruptures import KernelCPD

    left, sizes, _ = np.linalg.svd(roots - roots.mean(axis=0), full_matrices=False)
    signal = left[:, :COMPONENTS] * sizes[:COMPONENTS]
    signal /= np.sqrt(np.median((np.diff(signal, axis=0) ** 2).sum(axis=1)) / 2) or 1
    alerts = {}
    for kernel, penalties in (("rbf", (0.25, 16)), ("linear", (1, 256))):
        search = KernelCPD(kernel, min_size=2).fit(signal)
        for penalty in np.geomspace(*penalties, 17):
            alerts[f"{kernel}, penalty {penalty:.3g}"] = _once(search.predict(pen=penalty)[:-1])
    return alerts


def _lad(matrices: list[sparse.csr_array]) -> Alerts:
    spectra = np.array([peers.lad_spectrum(matrix) for matrix in matrices])
    scores = np.zeros(len(spectra))
    for at in range(10, len(spectra)):
        for length in (5, 10):
            usual = np.linalg.svd(spectra[at - length : at], full_matrices=False)[2][0]
            scores[at] = max(scores[at], 1 - abs(usual @ spectra[at]))
    scores /= np.median(scores[10:]) or 1
    limits = np.geomspace(2, 512, 33)
    return {f"{limit:.3g} x median": _once(np.flatnonzero(scores > limit)) for limit in limits}


def _river(matrices: list[sparse.csr_array]) -> Alerts:
    values = np.sqrt([peers.node_shares(matrix) for matrix in matrices])
    noise = np.diff(values, axis=0).std(axis=0) / np.sqrt(2)
    values = values[:, noise > 0] / noise[noise > 0]
    alerts = {}
    for delta, threshold in product((1.5, 3, 6), (1, 4, 16, 64)):
        settings = {"min_instances": 10, "delta": delta, "threshold": threshold}
        tests = peers.PageHinkleyOnNodes(values.shape[1], **settings)
        drifts = [tests.update(row) for row in values]
        alerts[f"delta {delta}, threshold {threshold}"] = _once(np.flatnonzero(drifts))
    return alerts
