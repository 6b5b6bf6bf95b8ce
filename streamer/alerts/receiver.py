"""What every receiver has in common: one HTTP endpoint, and the ways in which it fails."""

import re
import ssl
import time
from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass
from email.utils import parsedate_to_datetime
from typing import Any

import httpx

from flowshift.streamer.alerts.delivery import Delivery
from flowshift.streamer.alerts.settings import ReceiverSettings
from flowshift.streamer.common.errors import UserError
from flowshift.streamer.common.http_failures import describe_failure

TIMEOUT_SECONDS = 30.0  # the most that Standard Webhooks recommends
_CONNECT_SECONDS = 10.0
_ABOUT_THE_BODY = (400, 413, 422)
_WHILE_HANDLING = (500, 504)
_LONGEST_REPLY = 16 << 20


@dataclass
class DeliveryError(Exception):
    """The receiver did not take a request. The reason never holds its address."""

    reason: str
    _: KW_ONLY
    refused: bool = False  # it objects to this alert, and may take others
    choked: bool = False  # it got this alert and then failed or took too long, and may take others
    gone: bool = False  # it wants no more requests
    retry_after: float = 0

    def __str__(self) -> str:
        return self.reason


class Receiver(ABC):
    # After a restart, alerts that were sent this recently are passed to `recall`.
    memory_seconds = 0.0

    def __init__(self, settings: ReceiverSettings) -> None:
        headers = {"content-type": "application/json", "user-agent": "flowshift"}
        token = settings.token.get_secret_value() if settings.token else ""
        if token:
            headers["authorization"] = f"Bearer {token}"
        try:
            trust = ssl.create_default_context(cafile=settings.ca_file)
        except OSError as error:
            raise UserError(f"{settings.ca_file} is not a PEM file of certificates") from error
        timeout = httpx.Timeout(TIMEOUT_SECONDS, connect=_CONNECT_SECONDS)
        self._client = httpx.Client(headers=headers, verify=trust, timeout=timeout)
        self._url = settings.url.get_secret_value()
        self._secrets = f"{self._url} {token}"

    @abstractmethod
    def send(self, delivery: Delivery) -> None:
        """Raises DeliveryError unless the receiver took the alert."""

    def recall(self, delivery: Delivery) -> None:  # noqa: B027
        """Take note of an alert that was sent before a restart, or by another instance."""

    def forget(self, partition: int) -> None:  # noqa: B027
        """Another instance now delivers this partition's alerts."""

    def keep_alive(self) -> None:  # noqa: B027
        """Called every second or so, whenever no alert is waiting."""

    def close(self) -> None:
        self._client.close()

    def _request(self, method: str, url: str, **request: Any) -> bytes:
        """The reply to a GET. For a POST the status is enough, since a reply may have no end."""
        reply = b""
        try:
            with self._client.stream(method, url, **request) as response:
                if not response.is_success:
                    raise self._failure(response)
                for piece in response.iter_bytes() if method == "GET" else ():
                    if len(reply := reply + piece) > _LONGEST_REPLY:
                        raise DeliveryError("the reply is too long")
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            choked = isinstance(error, httpx.ReadTimeout | httpx.RemoteProtocolError)
            raise DeliveryError(describe_failure(error, "ca_file"), choked=choked) from None
        return reply

    def _failure(self, response: httpx.Response) -> DeliveryError:
        status = response.status_code
        said = next(response.iter_text(), "").strip()
        # Error pages tend to quote the path, and an encoding leaves its words as they are.
        for word in sorted(re.findall(r"[^\W_]{4,}", self._secrets), key=len, reverse=True):
            said = said.replace(word, "***")
        detail = f": {said[:200]!r}" if said and not said.startswith("<") else ""
        return DeliveryError(
            f"HTTP {status} {response.reason_phrase}{detail}",
            refused=status in _ABOUT_THE_BODY,
            choked=status in _WHILE_HANDLING,
            gone=status == httpx.codes.GONE,
            retry_after=_seconds_until(response.headers.get("retry-after", "")),
        )


def _seconds_until(retry_after: str) -> float:
    try:
        if retry_after.isdecimal():
            return float(retry_after)
        return max(parsedate_to_datetime(retry_after).timestamp() - time.time(), 0)
    except (ValueError, OverflowError):
        return 0
