"""What every receiver has in common: one HTTP endpoint, and the ways in which it fails."""

import logging
import ssl
from abc import ABC, abstractmethod
from collections.abc import Mapping

import httpx

from flowshift.streamer.delivery.records import Alert
from flowshift.streamer.delivery.settings import ReceiverSettings
from flowshift.streamer.errors import UserError

TIMEOUT_SECONDS = 10.0
_ABOUT_THE_BODY = (400, 413, 422)

# httpx logs each address that it calls, and a webhook's address is often its password.
logging.getLogger("httpx").setLevel(logging.WARNING)


class DeliveryError(Exception):
    """The receiver did not take a request. The message never holds its address."""

    def __init__(self, reason: str, *, refused: bool = False, retry_after: float = 0) -> None:
        super().__init__(reason)
        self.refused = refused  # it objects to this alert, and may take others
        self.retry_after = retry_after


class Receiver(ABC):
    # After a restart, alerts that were sent this recently are passed to `recall`.
    memory_seconds = 0.0

    def __init__(self, settings: ReceiverSettings) -> None:
        headers = {"content-type": "application/json", "user-agent": "flowshift"}
        if settings.token:
            headers["authorization"] = f"Bearer {settings.token.get_secret_value()}"
        try:
            trust = ssl.create_default_context(cafile=settings.ca_file)
        except OSError as error:
            raise UserError(f"{settings.ca_file} is not a PEM file of certificates") from error
        self._client = httpx.Client(headers=headers, verify=trust, timeout=TIMEOUT_SECONDS)
        self._url = settings.url.get_secret_value()

    @abstractmethod
    def send(self, alert: Alert) -> None:
        """Raises DeliveryError unless the receiver took the alert."""

    def recall(self, alert: Alert) -> None:  # noqa: B027
        """Take note of an alert that was sent before a restart, or by another instance."""

    def forget(self, partition: int) -> None:  # noqa: B027
        """Another instance now delivers this partition's alerts."""

    def keep_alive(self) -> None:  # noqa: B027
        """Called every second or so, whenever no alert is waiting."""

    def close(self) -> None:
        self._client.close()

    def _post(self, body: bytes, headers: Mapping[str, str] | None = None) -> None:
        try:
            with self._client.stream("POST", self._url, content=body, headers=headers) as response:
                if response.is_success:
                    return
                # Only the first piece, since a reply may have no end.
                detail = next(response.iter_text(), "").strip()[:200]
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise DeliveryError(f"{type(error).__name__}: {error}") from None
        refused = response.status_code in _ABOUT_THE_BODY
        wait = response.headers.get("retry-after", "")
        raise DeliveryError(
            # Other error pages tend to quote the path, which may be secret.
            f"HTTP {response.status_code} {response.reason_phrase}" + refused * f": {detail!r}",
            refused=refused,
            retry_after=float(wait) if wait.isdecimal() else 0,
        )
