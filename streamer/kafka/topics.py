"""Finding topics, and creating them where that is allowed."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from kafka import errors
from kafka.admin import ConfigResource

from flowshift.streamer.common.errors import UserError
from flowshift.streamer.kafka.clients import new_admin
from flowshift.streamer.kafka.settings import KafkaSettings

log = logging.getLogger(__name__)

_COMPACTED = {"cleanup.policy": "compact"}
# Only closed segments are compacted. Small ones keep down the old state that a restore reads.
# Managed brokers may keep these settings to themselves, and nothing else depends on them.
_SMALL_SEGMENTS = {"segment.bytes": str(64 << 20), "segment.ms": str(3_600_000)}
# Another instance got there first.
_DONE = (errors.NoError, errors.TopicAlreadyExistsError, errors.InvalidPartitionsError)
# Not marked as retriable, but a cluster that is still starting may answer so.
_PASSING = (errors.InvalidReplicationFactorError, errors.UnknownError)


class Topics:
    """Each call has a connection of its own, so any thread may make one."""

    def __init__(self, settings: KafkaSettings) -> None:
        self._settings = settings

    def partition_count(self, name: str) -> int:
        """Zero if there is no such topic."""
        with new_admin(self._settings) as admin:
            return _partition_count(admin, name)

    def identity(self, name: str) -> str:
        """What tells a topic from an earlier one of the same name."""
        with new_admin(self._settings) as admin:
            (topic,) = admin.describe_topics([name])
        if topic["error_code"]:
            raise errors.for_code(topic["error_code"])(name)
        return str(topic.get("topic_id"))

    def ensure(
        self, name: str, partitions: int | None = None, config: Mapping[str, str] | None = None
    ) -> int:
        """Create the topic, or add partitions up to `partitions`. Returns how many it has."""
        with new_admin(self._settings) as admin:
            return _ensure(admin, name, partitions, config or {}, {})

    def ensure_compacted(self, name: str, partitions: int) -> int:
        with new_admin(self._settings) as admin:
            count = _ensure(admin, name, partitions, _COMPACTED, _SMALL_SEGMENTS)
            with suppress(errors.AuthorizationError):  # then the operator has the last word
                asked = [ConfigResource("TOPIC", name)]
                config = admin.describe_configs(asked, config_filter="all")["topic"][name]
                policy = config.get("cleanup.policy", {}).get("value", "compact")
                if policy != "compact":
                    raise UserError(
                        f"topic {name} has cleanup.policy={policy}, so Kafka would delete the "
                        "state of quiet streams; set it to compact"
                    )
            return count


def _partition_count(admin: Any, name: str) -> int:
    (topic,) = admin.describe_topics([name])
    problem = errors.for_code(topic["error_code"])
    if problem not in (errors.NoError, errors.UnknownTopicOrPartitionError):
        raise problem(name)
    return len(topic["partitions"])


def _ensure(
    admin: Any,
    name: str,
    partitions: int | None,
    needed: Mapping[str, str],
    wished: Mapping[str, str],
) -> int:
    count = _partition_count(admin, name)
    if count >= (partitions or 1):
        return count
    if count:
        (result,) = admin.create_partitions({name: partitions}, raise_errors=False).results
        refusal = _refusal(name, result.error_code, result.error_message)
    else:
        refusal = _create(admin, name, partitions, needed, wished)
    if refusal:
        wanted = {"partitions": partitions or "any", **needed}
        raise UserError(
            f"Kafka does not let flowshift create or extend topic {name} ({refusal}); "
            "have it made with "
            + ", ".join(f"{setting}={value}" for setting, value in wanted.items())
        )
    admin.wait_for_topics([name])
    return max(_partition_count(admin, name), partitions or 1)


def _create(
    admin: Any,
    name: str,
    partitions: int | None,
    needed: Mapping[str, str],
    wished: Mapping[str, str],
) -> str | None:
    """With as many of the wishes as the broker allows. Returns its reason, if it refuses."""

    def attempt(wishes: Mapping[str, str], trial: bool = False) -> str | None:
        topic = {"num_partitions": partitions or -1, "configs": {**needed, **wishes}}
        reply = admin.create_topics({name: topic}, validate_only=trial, raise_errors=False)
        (result,) = reply["topics"]
        return _refusal(name, result["error_code"], result.get("error_message"))

    granted = {key: value for key, value in wished.items() if not attempt({key: value}, True)}
    refusal = attempt(granted)
    if refusal and granted:  # a broker may apply its rules only when it is in earnest
        refusal = attempt(granted := {})
    if not refusal:
        denied = ", ".join(key for key in wished if key not in granted)
        log.info("Created topic %s%s", name, denied and f", with the broker's own {denied}")
    return refusal


def _refusal(name: str, code: int, message: str | None) -> str | None:
    """Raises a KafkaError for trouble that may pass."""
    problem = errors.for_code(code)
    if problem in _DONE:
        return None
    if problem.retriable or problem in _PASSING:
        raise problem(f"topic {name} cannot be created or extended yet: {message}")
    return f"{problem.__name__}: {message}" if message else str(problem.__name__)
