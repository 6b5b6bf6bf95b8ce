"""Kafka clients with safe defaults, and connection failures in plain words."""

import logging
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, errors
from kafka.net.compat import KafkaNetClient

from flowshift.streamer.errors import UserError
from flowshift.streamer.kafka.settings import KafkaSettings

# Trying again cannot help with these.
REFUSALS = (
    errors.AuthorizationError,
    errors.SaslAuthenticationFailedError,
    errors.UnsupportedSaslMechanismError,
    errors.InvalidSessionTimeoutError,
    errors.InconsistentGroupProtocolError,
    errors.IncompatibleBrokerVersion,
)
_HANG_UPS_MEANT = 3  # one could be a broker that is shutting down


class UnreachableError(UserError):
    """No broker answers, which may pass."""


def new_consumer(settings: KafkaSettings, group: str | None = None, **overrides: Any) -> Any:
    """A consumer of committed records, as bytes, that commits nothing by itself."""
    session_ms = int(settings.session_timeout * 1000)
    options = {
        "group_id": group,
        "enable_auto_commit": False,
        "auto_offset_reset": "earliest",
        "isolation_level": "read_committed",
        "allow_auto_create_topics": False,
        "session_timeout_ms": session_ms,
        "heartbeat_interval_ms": min(session_ms // 4, 1000),
        "max_poll_interval_ms": int(settings.max_poll_interval * 1000),
        "metadata_max_age_ms": session_ms,  # how soon added partitions are noticed
        "max_partition_fetch_bytes": 4 << 20,
        "fetch_max_bytes": 32 << 20,
        "metrics_enabled": False,
    }
    return _connect(KafkaConsumer, settings, options | overrides)


def new_producer(settings: KafkaSettings, **overrides: Any) -> Any:
    options = {"allow_auto_create_topics": False, "metrics_enabled": False}
    return _connect(KafkaProducer, settings, options | overrides)


def new_admin(settings: KafkaSettings) -> Any:
    return _connect(KafkaAdminClient, settings, {"request_timeout_ms": 10_000})


def _connect(kind: Any, settings: KafkaSettings, options: dict[str, Any]) -> Any:
    networks = []

    def network(**config: Any) -> Any:
        networks.append(KafkaNetClient(**config))
        return networks[0]

    try:
        return kind(kafka_client=network, **settings.client_options() | options)
    except errors.KafkaError:
        # A client that fails to connect leaves its thread and its sockets behind.
        for opened in networks:
            opened.close()
        raise


def check_connection(settings: KafkaSettings) -> None:
    """Raises a UserError that says why the brokers cannot be used, if they cannot."""
    with _logged_failures() as failures:
        try:
            new_admin(settings).close()
        except OSError as error:
            raise UserError(f"the TLS certificate or key cannot be used: {error}") from error
        except errors.KafkaError as error:
            raise explain(settings, _cause(failures or [error])) from error


def _cause(failures: list[Exception]) -> Exception:
    """A broker hangs up on a wrong password, and kafka-python 3.0 often drops its last reply."""

    def was_logging_in(failure: Exception) -> bool:
        frames = traceback.walk_tb(failure.__traceback__)
        return any(frame.f_code.co_name == "_sasl_authenticate" for frame, _ in frames)

    hang_ups = [
        f for f in failures if isinstance(f, errors.KafkaConnectionError) and was_logging_in(f)
    ]
    if len(hang_ups) >= _HANG_UPS_MEANT:
        return errors.SaslAuthenticationFailedError()  # type: ignore[no-any-return]
    return next((failure for failure in failures if isinstance(failure, REFUSALS)), failures[0])


def explain(settings: KafkaSettings, error: Exception) -> UserError:
    kafka = f"Kafka at {settings.bootstrap_servers}"
    if isinstance(error, errors.SaslAuthenticationFailedError):
        return UserError(
            f"{kafka} refused the login of {settings.sasl_username!r} by "
            f"{settings.sasl_mechanism}; check sasl_username and sasl_password"
        )
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        return UserError(f"the certificate of {kafka} is not trusted; check ssl_ca_file ({error})")
    if isinstance(error, REFUSALS):
        return UserError(f"{kafka} refused: {error}")
    return UnreachableError(
        f"cannot reach {kafka} ({error}); check bootstrap_servers, and that its listener speaks "
        f"{settings.security_protocol}"
    )


@contextmanager
def _logged_failures() -> Iterator[list[Exception]]:
    """kafka-python logs why a connection failed, and then raises only that time ran out."""
    failures: list[Exception] = []

    def note(record: logging.LogRecord) -> bool:
        failures.extend(value for value in record.args or () if isinstance(value, Exception))
        return False

    logger = logging.getLogger("kafka.net.manager")
    level = logger.level
    logger.setLevel(logging.WARNING)
    logger.addFilter(note)
    try:
        yield failures
    finally:
        logger.removeFilter(note)
        logger.setLevel(level)
