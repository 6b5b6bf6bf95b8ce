"""Where the HTTP server listens, and who may use it."""

from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, SecretStr, field_validator

from flowshift.streamer.web.links import DEFAULT_LISTEN

MIN_TOKEN_LENGTH = 16


def split_address(listen: str) -> tuple[str, int]:
    """The host and port of HOST:PORT.

    >>> split_address("[::1]:8484")
    ('::1', 8484)
    """
    host, _, port = listen.strip().rpartition(":")
    if not (host and port.isdecimal() and int(port) < 2**16):
        raise ValueError(f"must be HOST:PORT, such as {DEFAULT_LISTEN} or 0.0.0.0:8484")
    return host.strip("[]"), int(port)


def _base_url(url: str) -> str:
    parts = urlsplit(url.strip())
    is_plain = not (parts.query or parts.fragment or parts.username or parts.password)
    if not (parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and is_plain):
        raise ValueError("must be a plain http or https address, such as https://flows.example.org")
    return parts.geturl().rstrip("/")


BaseUrl = Annotated[str, AfterValidator(_base_url)]


class WebSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)

    listen: str = Field(DEFAULT_LISTEN, description="HOST:PORT of the page, the API and metrics")
    token: SecretStr | None = Field(
        None, description="opens the page and the API; needed unless all is on loopback"
    )
    public_url: BaseUrl | None = Field(
        None, description="address that alerts link to, if a proxy or an ingress is in front"
    )
    instance_url: BaseUrl | None = Field(
        None, description="address at which other instances reach this one; from `listen` if unset"
    )

    @field_validator("listen")
    @classmethod
    def _is_address(cls, listen: str) -> str:
        split_address(listen)
        return listen

    @field_validator("token")
    @classmethod
    def _is_strong(cls, token: SecretStr | None) -> SecretStr | None:
        if token is None:
            return None
        text = token.get_secret_value().strip()  # a secret from a file often ends in a newline
        if len(text) < MIN_TOKEN_LENGTH or not (text.isascii() and text.isprintable()):
            raise ValueError(
                f"must be {MIN_TOKEN_LENGTH} or more ASCII characters; try `openssl rand -hex 24`"
            )
        return SecretStr(text)
