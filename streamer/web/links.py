"""How the daemon and its page's views are reached."""

from urllib.parse import quote

DEFAULT_LISTEN = "127.0.0.1:8484"
TOKEN_VARIABLE = "FLOWSHIFT_WEB__TOKEN"


def stream_link(base: str, stream: str) -> str:
    return f"{base}/?stream={quote(stream, safe='')}"


def event_link(base: str, stream: str, event_id: str) -> str:
    """The link that an alert carries.

    >>> event_link("http://localhost:8484", "eu/west", "4f1c")
    'http://localhost:8484/?stream=eu%2Fwest&event=4f1c'
    """
    return f"{stream_link(base, stream)}&event={event_id}"
