"""Getting and renewing tokens, on a clock that the test moves."""

import uuid
from types import SimpleNamespace

import pytest
from broker import SASL_USER
from managed import CLIENT_SECRET, Issuer
from pydantic import ValidationError

from flowshift.streamer.kafka import oauth
from flowshift.streamer.kafka.probe import ConnectionProblemError
from flowshift.streamer.kafka.settings import KafkaSettings

OAUTH = {"security_protocol": "SASL_SSL", "sasl_mechanism": "OAUTHBEARER"}


@pytest.fixture
def issuer(monkeypatch):
    with Issuer(seconds=100) as issuer:
        issuer.now = 1000
        monkeypatch.setattr(oauth, "time", SimpleNamespace(time=lambda: issuer.now))
        settings = KafkaSettings(
            sasl_oauth_token_url=f"{issuer.url}/{uuid.uuid4()}",
            sasl_username=SASL_USER,
            sasl_password=CLIENT_SECRET,
            **OAUTH,
        )
        issuer.token = lambda: oauth.TokenProvider(settings).token()
        yield issuer


def test_clients_share_a_token_until_half_its_life_is_over(issuer):
    first = issuer.token()
    issuer.now += 49
    assert issuer.token() == first
    issuer.now += 1
    assert issuer.token() == issuer.tokens[-1] != first
    assert len(issuer.tokens) == 2


def test_a_token_serves_on_while_its_issuer_is_down(issuer):
    first, issuer.answer = issuer.token(), lambda request: 503
    issuer.now += 99
    assert issuer.token() == issuer.token() == first
    assert len(issuer.seen) == 2
    issuer.now += 1
    with pytest.raises(ConnectionProblemError, match="HTTP 503") as caught:
        issuer.token()
    assert not caught.value.is_lasting and first not in str(caught.value)


@pytest.mark.parametrize("reply", [b"<html>", b"[]", b"{}", b'{"access_token": "a\\u0001b"}'])
def test_a_reply_without_a_token_names_the_setting(issuer, reply):
    issuer.answer, issuer.reply_body = lambda request: 200, reply
    with pytest.raises(ConnectionProblemError, match=r"sasl_oauth_token_url gave .* no token"):
        issuer.token()


def test_a_file_is_read_for_each_login(tmp_path):
    path = tmp_path / "token"
    path.write_text("first\r\n")
    provider = oauth.TokenProvider(KafkaSettings(sasl_oauth_token_file=path, **OAUTH))
    assert provider.token() == "first"
    path.write_text("second")
    assert provider.token() == "second"
    path.write_text("Bearer hidden")
    with pytest.raises(ConnectionProblemError, match="a token and nothing else"):
        provider.token()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({}, "needs sasl_oauth_token_url and .*, or sasl_oauth_token_file"),
        ({"sasl_oauth_token_url": "issuer/token"}, "must be an address"),
        ({"sasl_oauth_token_file": __file__, "sasl_username": "a"}, "sasl_username is set, but"),
        ({"sasl_mechanism": "AWS_MSK_IAM", "sasl_password": "a"}, "does not use it"),
        ({"sasl_mechanism": "AWS_MSK_IAM", "security_protocol": "SASL_PLAINTEXT"}, "SASL_SSL"),
    ],
)
def test_a_login_that_lacks_a_setting_or_would_ignore_one_is_refused(changes, message):
    with pytest.raises(ValidationError, match=message):
        KafkaSettings(**OAUTH | changes)
