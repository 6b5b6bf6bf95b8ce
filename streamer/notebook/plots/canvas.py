"""What the figures share."""

from contextlib import AbstractContextManager
from io import BytesIO

from matplotlib import rc_context
from matplotlib.figure import Figure

from flowshift.streamer.common.text import printable

INK, QUIET, BAND = "#1a2230", "#616b7a", "#eef1f5"


def styled() -> AbstractContextManager[None]:
    return rc_context(
        {
            "font.size": 9,
            "axes.spines.top": False,
            "axes.spines.right": False,
            "axes.titlelocation": "left",
            "legend.frameon": False,
        }
    )


class Picture(Figure):
    """Shows itself in Jupyter, once, without pyplot's global state."""

    def __init__(self, width: float, height: float, title: str) -> None:
        super().__init__((width, height), dpi=110, layout="constrained")
        self.suptitle(label(title, 130), x=0.01, ha="left", fontsize=11, fontweight="bold")

    def _repr_png_(self) -> bytes:
        self.savefig(file := BytesIO(), format="png")
        return file.getvalue()


def label(text: str, most: int) -> str:
    """Users' text, which must not be read as a formula. Names differ at either end."""
    text = printable(text)
    if len(text) > most:
        text = f"{text[: most // 2]}…{text[1 - most // 2 :]}"
    return text.replace("$", r"\$")
