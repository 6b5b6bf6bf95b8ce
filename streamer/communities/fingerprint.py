"""The key under which a graph's answers are cached."""

import hashlib

import numpy as np

from flowshift.core.data.flows import Flows
from flowshift.streamer.common.json_text import to_json


def fingerprint(graph: Flows) -> bytes:
    """Of the content, so that neither a grown segment nor a reset stream gets an old answer."""
    digest = hashlib.sha256(to_json([list(graph.sources), list(graph.targets)]))
    for column in (graph.rows, graph.columns, graph.counts):
        digest.update(np.ascontiguousarray(column).data)
    return digest.digest()
