"""How commands reach a running daemon."""

import argparse
import os
from typing import TYPE_CHECKING, Any

from flowshift.streamer.common.errors import UserError
from flowshift.streamer.web.links import DEFAULT_LISTEN, TOKEN_VARIABLE

if TYPE_CHECKING:
    import httpx

_MAX_REDIRECTS = 3


def add_daemon_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--url",
        help=f"the daemon's address (default: http://{DEFAULT_LISTEN}); "
        f"its token, if it has one, is read from {TOKEN_VARIABLE}",
    )


def only_stream(first_names: list[str], count: int) -> str:
    if not count:
        raise UserError("the daemon has no streams yet")
    if count > 1:
        examples = ", ".join(f"{name!r:.40}" for name in first_names[:5])
        raise UserError(f"there are {count:,} streams; name one with --stream, such as {examples}")
    return first_names[0]


class DaemonClient:
    def __init__(self, url: str | None = None, token: str | None = None) -> None:
        url = (url or DEFAULT_LISTEN).strip().rstrip("/")
        self.url = url if "://" in url else f"http://{url}"
        token = (token or os.environ.get(TOKEN_VARIABLE, "")).strip()
        if not (token.isascii() and token.isprintable()):
            raise UserError(f"{TOKEN_VARIABLE} must hold only printable ASCII characters")
        self._headers = {"authorization": f"Bearer {token}"} if token else {}

    def get_stream(self, stream: str, path: str = "", **parameters: Any) -> "httpx.Response":
        """What the API has at `path` under a stream, from whichever instance owns it."""
        return self.get(f"/api/streams/-{path}", name=stream, **parameters)

    def chosen_stream(self, name: str | None) -> str:
        """The stream with this name, or the daemon's only one."""
        if name is not None:
            return name
        page = self.get("/api/streams", limit=5).json()
        return only_stream([each["name"] for each in page["items"]], page["total"])

    def get(self, path: str, **parameters: Any) -> "httpx.Response":
        return self.send("GET", path, **parameters)

    def send(
        self, method: str, path: str, /, body: Any = None, **parameters: Any
    ) -> "httpx.Response":
        import httpx  # deferred: --help does not need it

        given = {key: value for key, value in parameters.items() if value is not None}
        timeout = httpx.Timeout(180, connect=5)
        try:
            with httpx.Client(headers=self._headers, timeout=timeout) as client:
                reply = client.request(method, self.url + path, params=given, json=body)
                # httpx would drop the token on the way to another instance, which needs it.
                for _ in range(_MAX_REDIRECTS):
                    if reply.status_code == 307 and reply.next_request:
                        reply = client.request(method, reply.next_request.url, json=body)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise UserError(
                f"no daemon answers at {self.url} ({error}); name another with --url"
            ) from error
        content_type = reply.headers.get("content-type", "")
        if reply.is_success and "html" not in content_type:
            return reply
        detail = reply.json().get("detail") if content_type == "application/json" else None
        raise UserError(
            detail or f"{self.url} answered {reply.status_code}; is it a flowshift daemon?"
        )
