"""The `[prometheus]` settings."""

from contextlib import suppress
from datetime import date, datetime, timedelta
from typing import Annotated, Self

import msgspec
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FilePath,
    SecretStr,
    StringConstraints,
    TypeAdapter,
    field_validator,
    model_validator,
)
from pydantic_settings import NoDecode

from flowshift.core.data.durations import Duration
from flowshift.core.data.periods import parse_period, parse_zone
from flowshift.streamer.common.validation import (
    DurationOrZero,
    PeriodLength,
    ZoneName,
    check_http_address,
)
from flowshift.streamer.prometheus.selectors import parse_filter, parse_metric

_YEARS = range(1970, 3000)


def parse_time(value: object) -> date | timedelta:
    """A date, an ISO or Unix time, or a length of time, which means so long ago."""
    text = str(value).strip()
    if text == "now":
        return timedelta()
    if isinstance(value, timedelta):
        return value
    with suppress(ValueError, OverflowError, OSError):
        if len(text.partition(".")[0]) in (9, 10) and text.replace(".", "", 1).isdecimal():
            return datetime.fromtimestamp(float(text), parse_zone("UTC"))
        if text[-1:] in tuple("smhdw"):
            return TypeAdapter(Duration).validate_python(text.removeprefix("now").lstrip("-"))
        found = parse_period(text)
        if isinstance(found, date) and found.year in _YEARS:
            return found
    raise ValueError("give a time such as 2026-03-10 or 2026-03-10T14:00Z, or an age such as 14d")


def one_line(secret: SecretStr) -> SecretStr:
    text = secret.get_secret_value().strip()
    if not (text and text.isascii() and text.isprintable()):
        raise ValueError("must be one line of ASCII text")
    return SecretStr(text)


def _listed(value: object) -> object:
    if not isinstance(value, str):
        return value
    return msgspec.json.decode(value) if value.startswith("[") else [value]


_Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
# With NoDecode, a variable may hold one name as it stands.
_Names = Annotated[list[_Name], NoDecode, BeforeValidator(_listed)]
_HeaderName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]+$")]
_HeaderValue = Annotated[SecretStr, AfterValidator(one_line)]


class PrometheusSettings(BaseModel):
    """Nothing is required until it is used, so that a token alone can be in the environment."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", hide_input_in_errors=True, coerce_numbers_to_str=True
    )

    url: SecretStr | None = Field(None, description="address of Prometheus, up to /api/v1")
    metric: str | None = Field(None, description="the counter, perhaps with filters in braces")
    source_label: _Names = Field([], description="label, or labels, naming the sender")
    target_label: _Names = Field([], description="label, or labels, naming the receiver")
    stream_label: _Names = Field([], description="label, or labels, naming the stream")
    filter: _Names = Field([], description='label filters, such as code!~"5.."')
    every: PeriodLength = Field("5m", description="length of a period")
    timezone: ZoneName = Field("UTC", description="zone of the periods, and of times without one")
    since: Annotated[datetime | date | timedelta, BeforeValidator(parse_time)] = Field(
        timedelta(days=14), description="where a backtest, or a new group, begins"
    )
    delay: DurationOrZero = Field(
        timedelta(seconds=30), le=timedelta(days=1), description="wait after a period's end"
    )
    max_gap: Duration = Field(
        timedelta(hours=6),
        ge=timedelta(minutes=10),
        le=timedelta(days=7),
        description="longest silence after which a series carries on from its last sample",
    )
    timeout: Duration = Field(
        timedelta(minutes=1), le=timedelta(hours=1), description="time that one query may take"
    )
    token: _HeaderValue | None = Field(None, description="sent as `Authorization: Bearer`")
    token_file: FilePath | None = Field(None, description="holds the token; read for each query")
    username: str | None = Field(None, description="for basic authentication")
    password: SecretStr | None = Field(None, description="for basic authentication")
    tenant: _HeaderValue | None = Field(None, description="sent as X-Scope-OrgID and THANOS-TENANT")
    headers: dict[_HeaderName, _HeaderValue] = Field({}, description="more headers to send")
    ca_file: FilePath | None = Field(None, description="certificates to trust")
    cert_file: FilePath | None = Field(None, description="client certificate")
    key_file: FilePath | None = Field(None, description="its key, unless it is in `cert_file`")

    @property
    def is_used(self) -> bool:
        return bool(self.url or self.metric or self.source_label or self.target_label)

    @property
    def missing(self) -> list[str]:
        needed = "url", "metric", "source_label", "target_label"
        return [name for name in needed if not getattr(self, name)]

    @field_validator("url")
    @classmethod
    def _is_http(cls, url: SecretStr | None) -> SecretStr | None:
        return url if url is None else SecretStr(check_http_address(url.get_secret_value()))

    @field_validator("metric")
    @classmethod
    def _is_a_selector(cls, metric: str | None) -> str | None:
        if metric is not None:
            parse_metric(metric)
        return metric

    @field_validator("filter")
    @classmethod
    def _are_filters(cls, filters: list[str]) -> list[str]:
        for text in filters:
            parse_filter(text)
        return filters

    @model_validator(mode="after")
    def _has_one_login(self) -> Self:
        if sum(map(bool, (self.token, self.token_file, self.password))) > 1:
            raise ValueError("give only one of `token`, `token_file` and `password`")
        return self
