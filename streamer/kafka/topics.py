"""Finding topics, and creating them where that is allowed."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from kafka import errors
from kafka.admin import ConfigResource

from flowshift.streamer.errors import UserError
from flowshift.streamer.kafka.clients import new_admin
from flowshift.streamer.kafka.settings import KafkaSettings

log = logging.getLogger(__name__)

# Only closed segments are compacted. Small ones keep down the old state that a restore reads.
_COMPACTED = {
    "cleanup.policy": "compact",
    "segment.bytes": str(64 << 20),
    "segment.ms": str(3_600_000),
}
_DENIALS = (errors.AuthorizationError, errors.PolicyViolationError)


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
            return _ensure(admin, name, partitions, config or {})

    def ensure_compacted(self, name: str, partitions: int) -> int:
        with new_admin(self._settings) as admin:
            count = _ensure(admin, name, partitions, _COMPACTED)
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


def _ensure(admin: Any, name: str, partitions: int | None, config: Mapping[str, str]) -> int:
    count = _partition_count(admin, name)
    if count >= (partitions or 1):
        return count
    try:
        # Another instance may get there first.
        with suppress(errors.TopicAlreadyExistsError, errors.InvalidPartitionsError):
            if count:
                admin.create_partitions({name: partitions})
            else:
                admin.create_topics({name: {"num_partitions": partitions or -1, "configs": config}})
                log.info("Created topic %s", name)
    except _DENIALS as error:
        wanted = {"partitions": partitions or "any", **config}
        raise UserError(
            f"Kafka does not let flowshift create or extend topic {name} "
            f"({type(error).__name__}); have it made with "
            + ", ".join(f"{setting}={value}" for setting, value in wanted.items())
        ) from error
    admin.wait_for_topics([name])
    return max(_partition_count(admin, name), partitions or 1)
