"""Tokens for OAUTHBEARER: from a file that another program renews, or by client credentials."""

import logging
import re
import ssl
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from urllib.parse import quote_plus

import httpx
import msgspec
from kafka.net.sasl.oauth import AbstractTokenProvider

from flowshift.streamer.common.http_failures import describe_failure
from flowshift.streamer.kafka.probe import ConnectionProblemError
from flowshift.streamer.kafka.settings import KafkaSettings

log = logging.getLogger(__name__)

# A token is fetched on a client's I/O thread, which sends no heartbeats meanwhile.
_TIMEOUT_SECONDS = 4.0
_RETRY_SECONDS = 5.0
_UNSTATED_LIFE_SECONDS = 60.0
_TOKEN = re.compile(r"[!-~]+")


class _Grant(msgspec.Struct):
    access_token: str
    expires_in: float = _UNSTATED_LIFE_SECONDS


class _Refusal(msgspec.Struct):
    error: str


class TokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, settings: KafkaSettings) -> None:
        self._extensions = settings.sasl_oauth_extensions
        self._source: Callable[[], str]
        if settings.sasl_oauth_token_file:
            self._source = partial(_read_token, settings.sasl_oauth_token_file)
        else:
            assert settings.sasl_oauth_token_url and settings.sasl_username
            assert settings.sasl_password
            login = settings.sasl_username, settings.sasl_password.get_secret_value()
            self._source = _shared_issuer(
                settings.sasl_oauth_token_url,
                login,
                settings.sasl_oauth_scope,
                settings.ssl_ca_file,
            ).token

    def token(self) -> str:
        return self._source()

    def extensions(self) -> dict[str, str]:
        return self._extensions


def _read_token(path: Path) -> str:
    try:
        token = path.read_text(encoding="utf-8-sig", errors="replace").strip()
    except OSError as error:
        raise ConnectionProblemError(f"cannot read {path}: {error.strerror}") from error
    if not _TOKEN.fullmatch(token):
        raise ConnectionProblemError(f"{path} must hold a token and nothing else")
    return token


class _Issuer:
    """A token is renewed halfway through its life, and serves on while the issuer is down."""

    def __init__(
        self, url: str, login: tuple[str, str], scope: str | None, ca_file: Path | None
    ) -> None:
        self._url, self._login, self._ca_file = url, login, ca_file
        self._form = {"grant_type": "client_credentials"} | ({"scope": scope} if scope else {})
        self._lock = threading.Lock()
        self._token = ""
        self._renew_at = self._expires_at = 0.0

    def token(self) -> str:
        if self._lock.acquire(blocking=time.time() >= self._expires_at):
            try:
                if time.time() >= min(self._renew_at, self._expires_at):
                    self._renew()
            finally:
                self._lock.release()
        return self._token

    def _renew(self) -> None:
        asked_at = time.time()
        try:
            grant = self._fetch()
        except ConnectionProblemError as error:
            if time.time() >= self._expires_at:
                raise
            log.warning("Keeping the token for Kafka, since %s", error)
            self._renew_at = time.time() + _RETRY_SECONDS
        else:
            self._token = grant.access_token
            self._renew_at = asked_at + grant.expires_in / 2
            self._expires_at = asked_at + grant.expires_in

    def _fetch(self) -> _Grant:
        issuer = "the issuer at sasl_oauth_token_url"
        trust = ssl.create_default_context()
        if self._ca_file:
            trust.load_verify_locations(self._ca_file)
        client, secret = map(quote_plus, self._login)  # as RFC 6749 asks
        try:
            response = httpx.post(
                self._url,
                data=self._form,
                auth=(client, secret),
                verify=trust,
                timeout=_TIMEOUT_SECONDS,
            )
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            why = describe_failure(error, "ssl_ca_file")
            raise ConnectionProblemError(f"{issuer} cannot be reached: {why}") from None
        said = f"HTTP {response.status_code}"
        with suppress(msgspec.DecodeError):
            if response.is_success:
                grant = msgspec.json.decode(response.content, type=_Grant, strict=False)
                if _TOKEN.fullmatch(grant.access_token):
                    return grant
            said += f" {msgspec.json.decode(response.content, type=_Refusal).error!r:.100}"
        if response.is_server_error or response.status_code in (408, 429):
            raise ConnectionProblemError(f"{issuer} failed ({said})")
        raise ConnectionProblemError(
            f"{issuer} gave {self._login[0]!r} no token ({said}); check that address, "
            "sasl_username, sasl_password and sasl_oauth_scope",
            is_lasting=True,
        )


_shared_issuer = cache(_Issuer)  # the daemon has many clients, and one token serves them all
