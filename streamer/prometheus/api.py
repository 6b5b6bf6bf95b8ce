"""The HTTP API that Prometheus shares with Mimir, Thanos and VictoriaMetrics."""

import base64
import re
import ssl
import time
from typing import Any, Generic, TypeVar

import httpx
import msgspec
from pydantic import SecretStr

from flowshift.streamer.common.errors import UserError
from flowshift.streamer.common.http_failures import describe_failure
from flowshift.streamer.prometheus.settings import PrometheusSettings, one_line

Data = TypeVar("Data")

MAX_REPLY_BYTES = 512 << 20
_MAX_REDIRECTS = 5
_PAGES = re.compile(r"(/api/v1(/query(_range)?)?|/graph|^/query|/vmui)?/*$")
# Part of an answer would look like an outage. Each server ignores what is meant for another.
_WHOLE_ANSWERS = {"partial_response": "false", "deny_partial_response": "1"}
_TOO_MUCH = re.compile(r"too many|too large|limit|exceed|timed out|timeout|deadline", re.I)


class QueryError(UserError):
    """The message holds no secret."""


class PassingError(QueryError):
    """The same query may work later."""


class TooMuchError(PassingError):
    """A query for less may work."""


class _Status(msgspec.Struct, rename="camel"):
    error: str = ""
    warnings: list[str] | None = None
    is_partial: bool = False


class _Reply(_Status, Generic[Data], kw_only=True):
    data: Data


class Api:
    def __init__(self, settings: PrometheusSettings) -> None:
        if settings.missing:
            raise UserError(f"[prometheus] also needs {', '.join(settings.missing)}")
        try:
            url = httpx.URL(_told(settings.url))
        except httpx.InvalidURL:
            raise UserError("`url` must be an address such as https://host:port/path") from None
        self.name = f"Prometheus at {_origin(url)}"
        self._settings = settings
        self._base = url.copy_with(username="", password="", query=None, fragment=None)
        self._parameters = [*_WHOLE_ANSWERS.items(), *url.params.multi_items()]
        self._timeout = settings.timeout.total_seconds()
        headers = httpx.Headers({"user-agent": "flowshift", "accept": "application/json"})
        if url.scheme == "http":  # nearby, where compressing takes the server longer than sending
            headers["accept-encoding"] = "identity"
        user, password = settings.username or url.username, _told(settings.password) or url.password
        login = base64.b64encode(f"{user}:{password}".encode()).decode()
        if user or password:
            headers["authorization"] = f"Basic {login}"
        if tenant := _told(settings.tenant):
            headers.update({"x-scope-orgid": tenant, "thanos-tenant": tenant})
        more = {name: _told(value) for name, value in settings.headers.items()}
        headers.update(more)
        self._secrets = {password, login, *url.params.values()}
        self._secrets.update(word for value in more.values() for word in value.split())
        timeout = httpx.Timeout(self._timeout, connect=min(self._timeout, 10))
        self._client = httpx.Client(headers=headers, verify=_trust(settings), timeout=timeout)

    def close(self) -> None:
        self._client.close()

    def get(self, path: str, shape: type[Data], parameters: dict[str, Any]) -> Data:
        url = (
            f"{_origin(self._base)}{_PAGES.sub('', self._base.raw_path.decode(), 1)}/api/v1/{path}"
        )
        request = self._client.build_request(
            "GET", url, params=[*self._parameters, *parameters.items()], headers=self._bearer()
        )
        try:
            response, body = self._send(request)
        except httpx.HTTPError as error:
            if isinstance(error, httpx.ReadTimeout):
                raise self._too_slow() from None
            why = self._hidden(describe_failure(error, "ca_file"))
            raise PassingError(f"cannot reach {self.name}: {why}") from None
        if not response.is_success:
            raise self._refusal(response, body)
        try:
            reply = msgspec.json.decode(body, type=_Reply[shape])  # type: ignore[valid-type]
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise QueryError(
                f"the reply of {self.name} is not that of its API; if a proxy serves it under a "
                "path, add that to the address, and if it is a login page, give a token"
            ) from None
        if reply.is_partial or reply.warnings:
            said = self._hidden("; ".join(reply.warnings or []))
            raise PassingError(f"{self.name} could read only part of its data: {said!r}")
        return reply.data

    def _bearer(self) -> dict[str, str]:
        token, path = _told(self._settings.token), self._settings.token_file
        if path:
            try:
                token = _told(one_line(SecretStr(path.read_text(encoding="utf-8-sig"))))
            except (OSError, ValueError):
                raise QueryError(f"cannot read a token, as one line, from {path}") from None
        self._secrets.add(token)
        return {"authorization": f"Bearer {token}"} if token else {}

    def _send(self, request: httpx.Request) -> tuple[httpx.Response, bytearray]:
        deadline = time.monotonic() + self._timeout
        for _ in range(_MAX_REDIRECTS):
            response, body = self._client.send(request, stream=True), bytearray()
            try:
                for piece in response.iter_bytes():
                    body += piece
                    if len(body) > MAX_REPLY_BYTES:
                        raise TooMuchError(f"{self.name} sent over {MAX_REPLY_BYTES >> 20} MiB")
                    if time.monotonic() > deadline:
                        raise self._too_slow()
            finally:
                response.close()
            if response.next_request is None:
                return response, body
            request = response.next_request
            secured = self._base.copy_with(scheme="https")
            if _origin(request.url) not in (_origin(self._base), _origin(secured)):
                raise QueryError(
                    f"{self.name} redirects to {_origin(request.url)}, which is not sent your "
                    "login; give that address, or a token if it is a login page"
                )
        raise QueryError(f"{self.name} redirects without end")

    def _too_slow(self) -> QueryError:
        return TooMuchError(f"{self.name} did not answer in {self._timeout:g} s (`timeout`)")

    def _refusal(self, response: httpx.Response, body: bytearray) -> QueryError:
        try:
            said = msgspec.json.decode(body, type=_Status).error
        except (msgspec.DecodeError, UnicodeDecodeError):
            said = "" if body.lstrip().startswith(b"<") else body.decode(errors="replace").strip()
        status, detail = response.status_code, said and f": {self._hidden(said)!r}"
        message = f"{self.name} answered HTTP {status}{detail}"
        if status in (401, 403):
            return QueryError(f"{message}; check the token or password, and the tenant")
        if status == 404:
            return QueryError(f"{message}; the address needs the path that comes before /api/v1")
        if status in (413, 504) or (status != 429 and _TOO_MUCH.search(said)):
            return TooMuchError(message)
        return PassingError(message) if status == 429 or status >= 500 else QueryError(message)

    def _hidden(self, text: str) -> str:
        """A proxy may quote the request that it refuses."""
        for secret in sorted(self._secrets, key=len, reverse=True):
            text = text.replace(secret, "***") if len(secret) > 3 else text
        return text[:300]


def _told(secret: SecretStr | None) -> str:
    return secret.get_secret_value() if secret else ""


def _origin(url: httpx.URL) -> str:
    return f"{url.scheme}://{url.netloc.decode()}"


def _trust(settings: PrometheusSettings) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=settings.ca_file)
        if settings.cert_file:
            context.load_cert_chain(settings.cert_file, settings.key_file, password="")
    except OSError as error:
        raise UserError(
            f"ca_file, cert_file or key_file is not a usable PEM file: {error}"
        ) from None
    return context
