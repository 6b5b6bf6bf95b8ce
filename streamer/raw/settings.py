"""The `[raw]` settings."""

import re
from datetime import timedelta
from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from flowshift.core.data.durations import Duration
from flowshift.streamer.common.validation import DurationOrZero, PeriodLength, ZoneName
from flowshift.streamer.kafka.settings import Name

_FieldName = Annotated[str, Field(min_length=1)]
_Weight = _FieldName | Literal[1]
_MAX_MEASURES = 16


class RawSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    topic: Name = Field(description="topic that holds single flows")
    every: PeriodLength = Field(
        description="length of a period, such as 30s, 5m, 1h, 1d, 1w or 1mo"
    )
    timezone: ZoneName = Field("UTC", description="zone of the periods, and of times without one")
    grace: DurationOrZero = Field(
        timedelta(minutes=1), description="how long a period waits for late events"
    )
    idle: Duration = Field(
        timedelta(seconds=30),
        ge=timedelta(seconds=1),
        description="silence after which a partition, or a period in the past, counts as complete",
    )
    time: _FieldName = Field("time", description="field with the time; a.b reaches into an object")
    source: _FieldName = Field("source", description="field with the sender")
    target: _FieldName = Field("target", description="field with the receiver")
    weight: _Weight | None = Field(None, description="field with the amount; unset counts 1")
    measures: dict[str, _Weight] = Field(
        {},
        max_length=_MAX_MEASURES,
        description="names, each with a field or 1; each feeds the streams STREAM:NAME",
    )
    stream: _FieldName | None = Field(
        None, description="field with the stream's name; unset puts all events in `default`"
    )
    sampling_rate: _FieldName | Annotated[float, Field(gt=0, le=1e12)] | None = Field(
        None, description="field, or number, that multiplies the weight"
    )
    exporter: list[_FieldName] = Field(
        ["sampler_address"], description="fields that tell apart senders with rates of their own"
    )
    ipv4_prefix: int | None = Field(
        None, ge=0, le=32, description="group IPv4 nodes by this prefix"
    )
    ipv6_prefix: int | None = Field(
        None, ge=0, le=128, description="group IPv6 nodes by this prefix"
    )
    networks: dict[str, int] = Field(
        {}, description="networks, each with a prefix length of its own; 32 or 128 keeps addresses"
    )
    skip: dict[_FieldName, list[str | int]] = Field(
        {}, description="fields, and the values of theirs that mark an object as no flow"
    )

    @property
    def exporter_fields(self) -> list[str]:
        return self.exporter if isinstance(self.sampling_rate, str) else []

    @property
    def weights(self) -> dict[str, str | None]:
        """Each measure's field, or None if it counts events. That of `weight` has no name."""
        unnamed = {"": self.weight} if self.weight or not self.measures else {}
        given = {**unnamed, **self.measures}
        return {name: field if isinstance(field, str) else None for name, field in given.items()}

    @property
    def prefix_lengths(self) -> dict[IPv4Network | IPv6Network, int]:
        return {ip_network(text): length for text, length in self.networks.items()}

    @field_validator("measures")
    @classmethod
    def _have_plain_names(cls, measures: dict[str, _Weight]) -> dict[str, _Weight]:
        if not all(re.fullmatch(r"[\w-]{1,40}", name) for name in measures):
            raise ValueError("a measure's name must be 1 to 40 letters, digits, - and _")
        return measures

    @field_validator("networks")
    @classmethod
    def _are_networks(cls, networks: dict[str, int]) -> dict[str, int]:
        for text, length in networks.items():
            network = ip_network(text)
            if not network.prefixlen <= length <= network.max_prefixlen:
                lengths = f"{network.prefixlen} to {network.max_prefixlen}"
                raise ValueError(f"the prefix length for {network} must be from {lengths}")
        return networks

    @model_validator(mode="after")
    def _fields_fit_together(self) -> Self:
        numbers = [self.time, *set(self.weights.values()), self.sampling_rate]
        names = [*numbers, self.source, self.target, self.stream]
        fields = [
            name for name in [*names, *self.skip, *self.exporter_fields] if isinstance(name, str)
        ]
        for name in fields:
            if any(other.startswith(f"{name}.") for other in fields):
                raise ValueError(f"the field {name!r} cannot be both a value and an object")
            if name in numbers and fields.count(name) > 1:
                raise ValueError(f"the field {name!r} is given for two purposes")
        return self
