"""Kafka clients with safe defaults, and connection failures in plain words."""

from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, errors
from kafka.net.compat import KafkaNetClient

from flowshift.streamer.common.errors import UserError
from flowshift.streamer.kafka.probe import ConnectionProblemError, probe
from flowshift.streamer.kafka.repairs import repair_client
from flowshift.streamer.kafka.settings import KafkaSettings

repair_client()

# Trying again cannot help with these.
REFUSALS = (
    errors.AuthorizationError,
    errors.SaslAuthenticationFailedError,
    errors.UnsupportedSaslMechanismError,
    errors.InvalidSessionTimeoutError,
    errors.InconsistentGroupProtocolError,
    errors.IncompatibleBrokerVersion,
)


class UnreachableError(UserError):
    """No broker answers, or none is ready, which may pass."""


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
    except errors.KafkaError as error:
        # A client that fails to connect leaves its thread and its sockets behind.
        for opened in networks:
            opened.close()
        # It says only that time ran out, even if a password was revoked or a certificate expired.
        if settings.security_protocol != "PLAINTEXT" and (problem := _problem(settings)):
            raise problem from error
        raise


def check_connection(settings: KafkaSettings) -> None:
    """Raises a UserError that says why the brokers cannot be used, if they cannot."""
    if problem := _problem(settings):
        raise explain(settings, problem)
    try:
        new_admin(settings).close()
    except errors.KafkaError as error:
        raise explain(settings, error) from error


def _problem(settings: KafkaSettings) -> ConnectionProblemError | None:
    try:
        return probe(settings)
    except OSError as error:
        message = f"the TLS certificate or key cannot be used: {error}"
        return ConnectionProblemError(message, is_lasting=True)


def explain(settings: KafkaSettings, error: Exception) -> UserError:
    kafka = f"Kafka at {settings.bootstrap_servers}"
    if isinstance(error, ConnectionProblemError):
        return UserError(str(error)) if error.is_lasting else UnreachableError(str(error))
    if isinstance(error, errors.SaslAuthenticationFailedError):
        return UserError(f"{kafka} {settings.refusal()}")
    if isinstance(error, REFUSALS):
        return UserError(f"{kafka} refused: {error}")
    if isinstance(error, errors.BrokerResponseError):
        return UnreachableError(f"{kafka} is not ready: {error}")
    return UnreachableError(
        f"cannot reach {kafka} ({error}); check bootstrap_servers, and that the addresses which "
        "the brokers advertise can be reached from here"
    )
