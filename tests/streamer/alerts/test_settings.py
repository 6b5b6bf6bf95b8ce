import pytest
from pydantic import ValidationError

from flowshift.streamer.alerts.settings import ReceiverSettings
from flowshift.streamer.settings import load_settings


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"url": "localhost:9093/hidden"}, "must be an address"),
        ({"url": "http://localhost:port/hidden"}, "must be an address"),
        ({"token": "hidden\nline"}, "one line"),
        ({"secret": "whsec_hidde"}, "not base64"),
        ({"secret": "whsec_hidden-_" + "A" * 40}, "not base64"),
        ({"secret": "whsec_hidden" + "A" * 25}, "under 24 bytes"),
        ({"secret": "whsk_hidden"}, "half of a key pair"),
        ({"old_secret": "hidden"}, "needs `secret`"),
        ({"secret": " "}, "empty"),
        ({"labels": {"team": "x"}}, "only an alertmanager"),
        ({"kind": "alertmanager", "labels": {"id": "x"}}, "set from the alert"),
        ({"kind": "alertmanager", "secret": "hidden"}, "checks no signature"),
    ],
)
def test_a_wrong_receiver_is_refused_without_showing_secrets(changes, message):
    with pytest.raises(ValidationError, match=message) as caught:
        ReceiverSettings(**{"kind": "webhook", "url": "http://localhost/hidden"} | changes)
    assert "hidde" not in str(caught.value)


def test_a_variable_completes_a_receiver_with_capitals_in_its_name(tmp_path, monkeypatch):
    (tmp_path / "a.toml").write_text("""[delivery.receivers]
        OnCall = { kind = "alertmanager", labels = { team = "net" } }
        Ops = { kind = "webhook", url = "http://127.0.0.1/1" }
        ops = { kind = "webhook", url = "http://127.0.0.1/2" }""")
    monkeypatch.setenv("FLOWSHIFT_DELIVERY__RECEIVERS__ONCALL__URL", "http://127.0.0.1/3")
    monkeypatch.setenv("FLOWSHIFT_DELIVERY__RECEIVERS__ONCALL__LABELS__SITE", "a")
    receivers = load_settings(tmp_path / "a.toml").delivery.receivers
    paths = {name: each.url.get_secret_value()[-1] for name, each in receivers.items()}
    assert paths == {"OnCall": "3", "Ops": "1", "ops": "2"}
    assert receivers["OnCall"].labels == {"team": "net", "site": "a"}
