"""Showing users' text in a terminal."""

import re

# Control characters, line breaks, and the marks that reorder what follows them.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    r"""Spells out what a terminal would obey. For rich, wrap the result in `Text` too.

    >>> print(printable("福島\x1b[2J"))
    福島\x1b[2J
    """
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)
