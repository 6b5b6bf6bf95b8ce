"""The key under which a graph's answers are cached."""

import hashlib

import numpy as np
import orjson

from flowshift.core.data.flows import Flows


def fingerprint(graph: Flows) -> bytes:
    """Of the content, so that neither a grown segment nor a reset stream gets an old answer."""
    digest = hashlib.sha256(orjson.dumps([list(graph.sources), list(graph.targets)]))
    for column in (graph.rows, graph.columns, graph.counts):
        digest.update(np.ascontiguousarray(column).data)
    return digest.digest()
