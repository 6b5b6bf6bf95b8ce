"""How to reach the brokers."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FilePath,
    SecretStr,
    StringConstraints,
    model_validator,
)

from flowshift.streamer.common.validation import Seconds, check_http_address

_SERVER = re.compile(r"(\[[0-9A-Fa-f:.]+\]|[\w.-]+)(?::([0-9]{1,5}))?")


def _check_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", name) or name in (".", ".."):
        raise ValueError("must be 1 to 249 letters, digits, dots, dashes and underscores")
    return name


def _check_servers(value: object) -> str:
    listed = value if isinstance(value, list) else str(value).split(",")
    servers = [str(server).strip() for server in listed]
    matches = [_SERVER.fullmatch(server) for server in servers]
    if not matches or not all(match and 0 < int(match[2] or 9092) < 2**16 for match in matches):
        raise ValueError("must be HOST:PORT, or several with commas between")
    return ",".join(servers)


Name = Annotated[str, AfterValidator(_check_name)]
_Mechanism = Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER", "AWS_MSK_IAM"]
_ExtensionName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z]+$")]
_ExtensionValue = Annotated[str, StringConstraints(pattern=r"^[ -~]+$")]
_PASSWORD = ("sasl_username", "sasl_password")


class KafkaSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    bootstrap_servers: Annotated[str, BeforeValidator(_check_servers)] = Field(
        "localhost:9092", description="brokers, as HOST:PORT with commas between"
    )
    security_protocol: Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"] = Field(
        "PLAINTEXT", description="whether to use TLS and SASL"
    )
    ssl_ca_file: FilePath | None = Field(
        None, description="PEM certificates to trust; the system's if unset"
    )
    ssl_certificate_file: FilePath | None = Field(None, description="PEM client certificate")
    ssl_key_file: FilePath | None = Field(None, description="PEM key of the client certificate")
    ssl_key_password: SecretStr | None = Field(None, description="password of that key")
    sasl_mechanism: _Mechanism = Field("PLAIN", description="how to log in")
    sasl_username: str | None = Field(None, description="who logs in, or the OAuth client's id")
    sasl_password: SecretStr | None = Field(None, description="that user's or client's secret")
    sasl_oauth_token_url: Annotated[str, AfterValidator(check_http_address)] | None = Field(
        None, description="where to get a token by the client credentials grant"
    )
    sasl_oauth_scope: str | None = Field(None, description="scope to ask for there")
    sasl_oauth_token_file: FilePath | None = Field(
        None, description="file with a token, which another program renews"
    )
    sasl_oauth_extensions: dict[_ExtensionName, _ExtensionValue] = Field(
        {}, description="names and values that go to the broker with the token"
    )
    session_timeout: Seconds = Field(
        10, ge=1, le=300, description="seconds of silence before an instance's streams move"
    )
    max_poll_interval: Seconds = Field(
        300, ge=1, le=86_400, description="seconds that one batch may take before they move"
    )

    @model_validator(mode="after")
    def _check_security(self) -> Self:
        """Credentials that the protocol would ignore are a mistake, not a preference."""
        protocol = self.security_protocol
        for name, value in self:
            prefix = name.split("_")[0].upper()
            is_set = value != type(self).model_fields[name].default
            if prefix in ("SSL", "SASL") and is_set and prefix not in protocol.split("_"):
                raise ValueError(f"{name} is set, but security_protocol is {protocol}")
        if "SASL" in protocol:
            self._check_login()
        if self.ssl_key_file and not self.ssl_certificate_file:
            raise ValueError("ssl_key_file needs ssl_certificate_file")
        return self

    def _check_login(self) -> None:
        way, (needed, optional) = self.sasl_mechanism, self._login_settings()
        if way == "AWS_MSK_IAM" and self.security_protocol != "SASL_SSL":
            raise ValueError(f"{way} needs security_protocol SASL_SSL")
        given = [name for name, value in self if name.startswith("sasl_") and value]
        if not set(needed) <= set(given):
            otherwise = ", or sasl_oauth_token_file" * (way == "OAUTHBEARER")
            raise ValueError(f"{way} needs {' and '.join(needed)}{otherwise}")
        for name in given:
            if name not in ("sasl_mechanism", *needed, *optional):
                beside = f" beside {needed[0]}" if way == "OAUTHBEARER" else ""
                raise ValueError(f"{name} is set, but {way} does not use it{beside}")

    def _login_settings(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Those that this way to log in needs, and the others that it uses."""
        if self.sasl_mechanism == "AWS_MSK_IAM":
            return (), ()
        if self.sasl_mechanism != "OAUTHBEARER":
            return _PASSWORD, ()
        if self.sasl_oauth_token_file:
            return ("sasl_oauth_token_file",), ("sasl_oauth_extensions",)
        return ("sasl_oauth_token_url", *_PASSWORD), ("sasl_oauth_scope", "sasl_oauth_extensions")

    def refusal(self) -> str:
        """What to say of a broker that refuses the login."""
        who = f" of {self.sasl_username!r}" if self.sasl_username else ""
        suspects = {
            "OAUTHBEARER": "the token's issuer, audience and scope, and sasl_oauth_extensions",
            "AWS_MSK_IAM": "that the AWS identity is allowed kafka-cluster:Connect",
        }.get(self.sasl_mechanism, " and ".join(_PASSWORD))
        return f"refused the login{who} by {self.sasl_mechanism}; check {suspects}"

    def client_options(self) -> dict[str, Any]:
        """Keyword arguments for any kafka-python client."""
        return self._login_options() | {
            "bootstrap_servers": self.bootstrap_servers.split(","),
            "client_id": "flowshift",
            "security_protocol": self.security_protocol,
            "ssl_context": self._ssl_context() if "SSL" in self.security_protocol else None,
            "sasl_mechanism": self.sasl_mechanism if "SASL" in self.security_protocol else None,
            "bootstrap_timeout_ms": 5_000,
            "reconnect_backoff_max_ms": 1_000,
        }

    def _login_options(self) -> dict[str, Any]:
        if self.sasl_mechanism == "OAUTHBEARER":
            from flowshift.streamer.kafka.oauth import TokenProvider

            return {"sasl_oauth_token_provider": TokenProvider(self)}
        if self.sasl_mechanism == "AWS_MSK_IAM":
            from flowshift.streamer.kafka import aws  # which needs an optional package

            aws.register()
            return {}
        password = self.sasl_password and self.sasl_password.get_secret_value()
        return {"sasl_plain_username": self.sasl_username, "sasl_plain_password": password}

    def _ssl_context(self) -> object:
        from flowshift.streamer.common.tls import client_context  # deferred, to keep `--help` quick

        key = self.ssl_key_file, self.ssl_key_password
        return client_context(self.ssl_ca_file, self.ssl_certificate_file, *key)
