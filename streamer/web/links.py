"""Addresses of the page's views."""

from urllib.parse import quote


def stream_link(base: str, stream: str) -> str:
    return f"{base}/?stream={quote(stream, safe='')}"


def event_link(base: str, stream: str, event_id: str) -> str:
    """The link that an alert carries.

    >>> event_link("http://localhost:8484", "eu/west", "4f1c")
    'http://localhost:8484/?stream=eu%2Fwest&event=4f1c'
    """
    return f"{stream_link(base, stream)}&event={event_id}"
