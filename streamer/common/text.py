"""Text for a terminal or a spreadsheet, in which users' text must not act as anything else."""

import re

_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n]")

KIND_COLOURS = {"change": "bold red", "reverted": "green", "volume": "yellow"}  # of events


def printable(text: str) -> str:
    r"""The text with control characters spelled out. Give it to rich as `Text`, never as markup.

    >>> print(printable("a\x1b[2Jb"))
    a\x1b[2Jb
    """
    if text.isprintable():
        return text
    return "".join(sign if sign.isprintable() else ascii(sign)[1:-1] for sign in text)


def spreadsheet_text(text: str) -> str:
    """The text, after an apostrophe if a spreadsheet would run it as a formula."""
    return f"'{text}" if _FORMULA.match(text) else text
