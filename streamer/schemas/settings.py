"""The `[schema_registry]` settings."""

from importlib.util import find_spec
from typing import Annotated, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FilePath,
    SecretStr,
    StringConstraints,
    model_validator,
)

from flowshift.streamer.common.validation import check_http_address

INSTALL = "install flowshift's extra `schemas`: pip install '.[schemas]'"
_HeaderName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]+$")]
_HeaderValue = Annotated[str, StringConstraints(pattern=r"^[!-~]([ -~]*[!-~])?$")]


def has_libraries() -> bool:
    return all(map(find_spec, ("fastavro", "grpc_tools")))


def _check_addresses(value: object) -> str:
    listed = list(map(str, value)) if isinstance(value, list) else str(value).split(",")
    if set("".join(listed)) & set("@?#"):
        raise ValueError("must have no login and no query; give `username` and `password`")
    return ",".join(check_http_address(text).rstrip("/") for text in listed or [""])


class RegistrySettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    url: Annotated[str, BeforeValidator(_check_addresses)] = Field(
        description="address of the registry, or of its replicas with commas between"
    )
    username: str | None = Field(None, description="who logs in, or an API key")
    password: SecretStr | None = Field(None, description="that user's or key's secret")
    token_file: FilePath | None = Field(
        None, description="file with a bearer token, which another program may renew"
    )
    headers: dict[_HeaderName, _HeaderValue] = Field(
        {}, repr=False, description="more headers for each request"
    )
    ca_file: FilePath | None = Field(
        None, description="PEM certificates to trust; the system's if unset"
    )
    certificate_file: FilePath | None = Field(None, description="PEM client certificate")
    key_file: FilePath | None = Field(None, description="PEM key of the client certificate")
    key_password: SecretStr | None = Field(None, description="password of that key")

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        if (self.username is None) != (self.password is None):
            raise ValueError("username and password must come together")
        if self.username and self.token_file:
            raise ValueError("give either a username or a token_file")
        if self.key_file and not self.certificate_file:
            raise ValueError("key_file needs certificate_file")
        is_plain = any(url.lower().startswith("http:") for url in self.url.split(","))
        if is_plain and (self.ca_file or self.certificate_file):
            raise ValueError("certificates are set, but the url is not https")
        return self
