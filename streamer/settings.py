"""All settings, and how they are read: flags, then the environment, then a TOML file."""

import os
import re
import tomllib
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal, Self, get_args

from pydantic import BaseModel, ByteSize, Field, ValidationError, field_validator, model_validator
from pydantic_settings import (
    BaseSettings,
    EnvSettingsSource,
    SettingsConfigDict,
    SettingsError,
)

from flowshift.core.settings import DetectorSettings
from flowshift.streamer.alerts.settings import DeliverySettings
from flowshift.streamer.common.errors import UserError
from flowshift.streamer.common.validation import NO_SUCH_SETTING, mistakes
from flowshift.streamer.communities.settings import CommunitySettings
from flowshift.streamer.kafka.settings import KafkaSettings, Name
from flowshift.streamer.prometheus.settings import PrometheusSettings
from flowshift.streamer.raw.settings import RawSettings
from flowshift.streamer.schemas.settings import RegistrySettings
from flowshift.streamer.store.settings import Retention
from flowshift.streamer.web.links import DEFAULT_LISTEN
from flowshift.streamer.web.settings import WebSettings, split_address

_PREFIX = "FLOWSHIFT_"
# The command line's own, and those that Kubernetes sets for a service named flowshift.
_OTHER_VARIABLES = re.compile(r"config|url|(.*_)?(service_host|port(_.*)?)")
_MAX_TOPIC_LENGTH = 249
_RULES = {"streams", "quiet", "expected"}


class Settings(KafkaSettings):
    topic: Name = Field("flows", description="topic that holds the periods")
    group: Name = Field("flowshift", description="consumer group; its instances share the streams")
    alerts_topic: Name = Field("flowshift-alerts", description="topic that events go to")
    dead_letter_topic: Name | None = Field(
        None, description="topic that rejected records go to; GROUP-dead-letters if unset"
    )
    listen: str = Field(DEFAULT_LISTEN, description="HOST:PORT of the page, the API and metrics")
    state_dir: Path = Field(Path("flowshift-state"), description="folder for the local cache")
    prime: Path | None = Field(None, description="flow file or folder that warms up new streams")
    stream_memory: ByteSize = Field(
        ByteSize(768 << 20), ge=1 << 20, description="memory for detectors; others wait on disk"
    )
    max_stream_series: int = Field(1000, ge=0, le=10**6, description="streams that get gauges")
    log_level: Literal["debug", "info", "warning", "error"] = Field(
        "info", description="`debug` adds the Kafka client's messages"
    )

    detector: DetectorSettings = DetectorSettings()
    retention: Retention = Retention()
    web: WebSettings = WebSettings()
    communities: CommunitySettings = CommunitySettings()
    delivery: DeliverySettings = DeliverySettings()
    prometheus: PrometheusSettings = PrometheusSettings()
    raw: RawSettings | None = None
    schema_registry: RegistrySettings | None = None

    @property
    def dead_letters(self) -> str:
        return self.dead_letter_topic or f"{self.group}-dead-letters"

    @property
    def web_server(self) -> WebSettings:
        return self.web.model_copy(update={"listen": self.listen})

    @field_validator("listen")
    @classmethod
    def _is_address(cls, listen: str) -> str:
        split_address(listen)
        return listen

    @field_validator("state_dir", "prime")
    @classmethod
    def _expand_home(cls, path: Path | None) -> Path | None:
        return path and Path(os.path.expanduser(path))  # noqa: PTH111 (it raises for ~nobody)

    @model_validator(mode="before")
    @classmethod
    def _gather_rules(cls, given: Any) -> Any:
        """Lists such as `[[quiet]]` are written at the top, and belong to the detector."""
        if not (isinstance(given, dict) and given.keys() & _RULES):
            return given
        rules = {name: given[name] for name in _RULES if name in given}
        rest = {name: value for name, value in given.items() if name not in _RULES}
        return rest | {"detector": _merged(rules, given.get("detector", {}))}

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        if "listen" in self.web.model_fields_set:
            raise ValueError("`listen` belongs at the top, not in [web]")
        topics = [self.topic, self.alerts_topic, self.dead_letters]
        topics += [self.raw.topic] if self.raw else []
        if twice := [topic for topic in topics if topics.count(topic) > 1]:
            raise ValueError(f"the topic {twice[0]!r} is given for two purposes")
        if len(f"{self.group}-{self.topic}-directory") > _MAX_TOPIC_LENGTH:
            raise ValueError("`group` and `topic` are too long to name the state topics")
        return self


class _Layers(BaseSettings, Settings):
    """Kept apart, so that `Settings(...)` in a program does not look at the environment."""

    model_config = SettingsConfigDict(
        env_prefix=_PREFIX, env_nested_delimiter="__", env_ignore_empty=True
    )


def load_settings(path: Path | None = None, flags: Mapping[str, Any] | None = None) -> Settings:
    """Raises a UserError that names each wrong setting, and never shows a value."""
    problems = list(_unknown_variables())
    from_file = _read_toml(path) if path else {}
    try:
        environment = EnvSettingsSource(_Layers)()
        settings = Settings.model_validate(_merged(from_file, environment) | dict(flags or {}))
    except SettingsError as error:
        problems.append(str(error))
    except ValidationError as error:
        problems += [_describe(name, message) for name, message in mistakes(error).items()]
    if problems:
        raise UserError("wrong settings:\n  " + "\n  ".join(problems))
    return settings


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text; save it as UTF-8") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UserError(f"{path} is not valid TOML: {error}") from error


def _merged(under: Any, over: Any) -> Any:
    if not (isinstance(under, dict) and isinstance(over, dict)):
        return over
    return under | {name: _merged(under.get(name), value) for name, value in over.items()}


def setting_names(model: type[BaseModel] = Settings) -> Iterator[str]:
    """Each setting's dotted name."""
    for name, field in model.model_fields.items():
        kinds = field.annotation, *get_args(field.annotation)
        sections = [k for k in kinds if isinstance(k, type) and issubclass(k, BaseModel)]
        if not sections:
            yield name
        for section in sections:
            prefix = f"{name}.NAME" if getattr(field.annotation, "__origin__", 0) is dict else name
            inner = (f"{prefix}.{inner}" for inner in setting_names(section))
            yield from (dotted for dotted in inner if dotted != "web.listen")


def _unknown_variables() -> Iterator[str]:
    for variable in os.environ:
        name = variable.upper().removeprefix(_PREFIX).lower()
        section, nested, _ = name.partition("__")
        known = Settings.model_fields.keys() - (setting_names() if nested else ())
        if not variable.upper().startswith(_PREFIX) or _OTHER_VARIABLES.fullmatch(name):
            continue
        if section not in known:
            guess = _closest(name.replace("__", "."))
            hint = guess and f"; did you mean {_PREFIX}{guess.upper().replace('.', '__')}?"
            yield f"{variable}: {NO_SUCH_SETTING}{hint}"


def _describe(name: str, message: str) -> str:
    name = re.sub(rf"^detector\.(?=({'|'.join(_RULES)})\b)", "", name)
    if message == NO_SUCH_SETTING and (guess := _closest(name)):
        message += f"; did you mean {guess}?"
    return f"{name}: {message}" if name else message


def _closest(name: str) -> str:
    """Also finds a setting that was put under the wrong heading."""
    names = list(setting_names())
    last = name.lower().replace("-", "_").rpartition(".")[2]
    moved = [known for known in names if known.rpartition(".")[2] == last]
    return next(iter(moved or get_close_matches(name.lower(), names, 1)), "")
