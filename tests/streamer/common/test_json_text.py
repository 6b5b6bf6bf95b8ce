import json

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from flowshift.streamer.common.json_text import json_line, to_json


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.dictionaries(st.text(), st.lists(st.text() | st.integers() | st.none())))
def test_a_line_is_what_the_standard_library_writes(value):
    assert json_line(value) == json.dumps(value)


def test_numpy_values_and_nan():
    values = [np.float64(0.1), np.int64(3), np.str_("a"), np.eye(1), np.float32("nan"), 2**70]
    assert to_json(values) == b'[0.1,3,"a",[[1.0]],null,1180591620717411303424]'
