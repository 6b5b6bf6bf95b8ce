"""Fetching a schema, with all that it refers to, from a registry with Confluent's API."""

from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import quote

import httpx
import msgspec

from flowshift.core.errors import FlowError
from flowshift.streamer.common.errors import UserError
from flowshift.streamer.common.http_failures import describe_failure
from flowshift.streamer.common.tls import client_context
from flowshift.streamer.schemas.settings import RegistrySettings

_TIMEOUT_SECONDS = 5.0
_MAX_REFERENCES = 500
# No such subject, version, or schema. Any other 404 comes from a wrong address or a proxy.
_NOT_THERE = (40401, 40402, 40403)


class RegistryDownError(Exception):
    """The registry has not said what the schema is, nor that there is none."""


class NoSchemaError(FlowError):
    """The registry says that it has no such schema."""


@dataclass(frozen=True)
class Schema:
    kind: str
    text: str
    imports: dict[str, str]  # the texts that it refers to, by name; each after those that it needs


class _Reference(msgspec.Struct):
    name: str
    subject: str
    version: int


class _Reply(msgspec.Struct, rename="camel"):
    schema: str
    schema_type: str | None = None
    references: list[_Reference] | None = None


class _Refusal(msgspec.Struct):
    error_code: int


class RegistryClient:
    def __init__(self, settings: RegistrySettings) -> None:
        self._settings = settings
        self._urls = settings.url.split(",")
        key = settings.key_file, settings.key_password
        try:
            self._trust = client_context(settings.ca_file, settings.certificate_file, *key)
        except OSError as error:
            raise UserError(f"the certificates of [schema_registry] are no use: {error}") from None

    def fetch(self, path: str) -> Schema:
        """`path` is `ids/NUMBER` or `guids/GUID`."""
        with self._connect() as http:
            root = self._get(http, f"schemas/{path}")
            imports: dict[str, str] = {}
            if root.schema_type != "JSON":  # JSON is read without its schema
                self._follow(http, root, imports, set())
        return Schema(root.schema_type or "AVRO", root.schema, imports)

    def _follow(
        self, http: httpx.Client, schema: _Reply, imports: dict[str, str], seen: set[str]
    ) -> None:
        for reference in schema.references or ():
            if reference.name in seen:
                continue
            seen.add(reference.name)
            if len(seen) > _MAX_REFERENCES:
                raise FlowError(f"it refers to over {_MAX_REFERENCES} others")
            path = f"subjects/{quote(reference.subject, safe='')}/versions/{reference.version}"
            referred = self._get(http, path, deleted="true")
            self._follow(http, referred, imports, seen)
            imports[reference.name] = referred.schema

    def _connect(self) -> httpx.Client:
        settings, login = self._settings, None
        headers = dict(settings.headers)
        if settings.username is not None and settings.password is not None:
            login = settings.username, settings.password.get_secret_value()
        if path := settings.token_file:
            try:
                token = path.read_text(encoding="utf-8-sig", errors="replace").strip()
            except OSError as error:
                raise RegistryDownError(f"needs {path}: {error.strerror}") from None
            if not (token and token.isascii() and token.isprintable()):
                raise RegistryDownError(f"needs a token, and nothing else, in {path}")
            headers["Authorization"] = f"Bearer {token}"
        return httpx.Client(
            auth=login, headers=headers, verify=self._trust, timeout=_TIMEOUT_SECONDS
        )

    def _get(self, http: httpx.Client, path: str, **query: str) -> _Reply:
        """Tries each replica, beginning with the last that answered."""
        for _ in self._urls[1:]:
            with suppress(RegistryDownError):
                return _ask(http, self._urls[0], path, query)
            self._urls.append(self._urls.pop(0))
        return _ask(http, self._urls[0], path, query)


def _ask(http: httpx.Client, url: str, path: str, query: dict[str, str]) -> _Reply:
    try:
        # Those that can will give Protobuf compiled, with its messages in the writer's order.
        response = http.get(f"{url}/{path}", params={"format": "serialized", **query})
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        why = describe_failure(error, "schema_registry.ca_file")
        raise RegistryDownError(f"cannot be reached: {why}") from None
    status = response.status_code
    with suppress(msgspec.DecodeError, UnicodeDecodeError):
        if response.is_success:
            return msgspec.json.decode(response.content, type=_Reply)
        if msgspec.json.decode(response.content, type=_Refusal).error_code in _NOT_THERE:
            raise NoSchemaError(f"the registry has no {path}")
    if status in (401, 403):
        raise RegistryDownError(
            f"refused the login (HTTP {status}); check the login in [schema_registry], "
            "and its right to read schemas"
        )
    if response.is_server_error or status in (408, 429):
        raise RegistryDownError(f"failed (HTTP {status})")
    raise RegistryDownError(
        f"gave no schema for {path} (HTTP {status}); check the path of schema_registry.url"
    )
