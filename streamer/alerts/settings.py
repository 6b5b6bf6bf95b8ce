"""The `[delivery]` settings."""

import base64
from datetime import timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    FilePath,
    SecretStr,
    StringConstraints,
    field_validator,
    model_validator,
)

from flowshift.core.data.durations import Duration
from flowshift.streamer.common.validation import check_http_address

_ReceiverName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]{1,64}$")]
_LabelName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
_CONFIG = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)
LEAST_KEY_BYTES = 24  # by Standard Webhooks
HOW_TO_MAKE_A_KEY = "make one of whsec_ and the output of `openssl rand -base64 32`"


class ReceiverSettings(BaseModel):
    model_config = _CONFIG

    kind: Literal["alertmanager", "webhook", "slack"] = Field(description="what listens at `url`")
    url: SecretStr = Field(description="Alertmanager's base address, or the webhook's full one")
    secret: SecretStr | None = Field(None, description="key that signs a webhook's requests")
    old_secret: SecretStr | None = Field(None, description="also signs, while `secret` changes")
    token: SecretStr | None = Field(None, description="sent as `Authorization: Bearer`")
    ca_file: FilePath | None = Field(None, description="certificates to trust for this receiver")
    labels: dict[_LabelName, str] = Field({}, description="more labels for Alertmanager")

    @field_validator("url")
    @classmethod
    def _is_http(cls, url: SecretStr) -> SecretStr:
        return SecretStr(check_http_address(url.get_secret_value()))

    @field_validator("token")
    @classmethod
    def _fits_a_header(cls, token: SecretStr | None) -> SecretStr | None:
        if token is None:
            return None
        text = token.get_secret_value().strip()
        if not (text and text.isascii() and text.isprintable()):
            raise ValueError("must be one line of ASCII text")
        return SecretStr(text)

    @model_validator(mode="after")
    def _fits_its_kind(self) -> Self:
        if self.labels and self.kind != "alertmanager":
            raise ValueError("only an alertmanager receiver takes `labels`")
        if taken := {"alertname", "stream", "id"} & self.labels.keys():
            raise ValueError(f"the label {min(taken)!r} is set from the alert itself")
        if self.secret is not None and self.kind == "alertmanager":
            raise ValueError("Alertmanager checks no signature; use `token` in place of `secret`")
        if self.old_secret is not None and self.secret is None:
            raise ValueError("`old_secret` needs `secret`")
        if self.has_short_key() and self.secret and _is_standard(self.secret):
            raise ValueError(f"`secret` has under {LEAST_KEY_BYTES} bytes; {HOW_TO_MAKE_A_KEY}")
        return self

    def signing_keys(self) -> list[bytes]:
        secrets = {"secret": self.secret, "old_secret": self.old_secret}
        return [_key(name, secret) for name, secret in secrets.items() if secret is not None]

    def has_short_key(self) -> bool:
        return any(len(key) < LEAST_KEY_BYTES for key in self.signing_keys()[:1])


def _is_standard(secret: SecretStr) -> bool:
    return secret.get_secret_value().strip().startswith("whsec_")


def _key(setting: str, secret: SecretStr) -> bytes:
    """Standard Webhooks writes a key as `whsec_` and base64. Other text is its own key."""
    text = secret.get_secret_value().strip()
    if text.startswith(("whsk_", "whpk_")):
        raise ValueError(f"`{setting}` is half of a key pair; flowshift signs with whsec_ keys")
    key = text.encode()
    if _is_standard(secret):
        digits = "".join(text.removeprefix("whsec_").split()).rstrip("=")
        try:
            key = base64.b64decode(digits + "=" * (-len(digits) % 4), validate=True)
        except ValueError:
            raise ValueError(f"`{setting}` starts with whsec_, but is not base64") from None
    if not key:
        raise ValueError(f"`{setting}` is empty")
    return key


class DeliverySettings(BaseModel):
    model_config = _CONFIG

    max_delay: Duration = Field(
        timedelta(hours=6),
        description="longest outage whose alerts still page; older ones count as history",
    )
    firing_for: Duration = Field(
        timedelta(days=30),
        ge=timedelta(minutes=1),
        le=timedelta(days=30),
        description="longest that an alert fires in Alertmanager, if its incident stays open",
    )
    receivers: dict[_ReceiverName, ReceiverSettings] = Field(
        {}, description="where alerts go beside the alerts topic, by name"
    )

    @field_validator("receivers", mode="before")
    @classmethod
    def _join_variables(cls, given: Any) -> Any:
        """A variable's name arrives in lower case, and may complete a receiver called `OnCall`."""
        if not isinstance(given, dict):
            return given
        joined = dict(given)
        for name, own in given.items():
            more = joined.get(lower := str(name).lower())
            if lower == name or not (isinstance(own, dict) and isinstance(more, dict)):
                continue
            if not {"kind", "url"} <= own.keys() & more.keys():  # or they are two receivers
                joined[name] = own | joined.pop(lower)
                if isinstance(own.get("labels"), dict) and isinstance(more.get("labels"), dict):
                    joined[name]["labels"] = own["labels"] | more["labels"]
        return joined
