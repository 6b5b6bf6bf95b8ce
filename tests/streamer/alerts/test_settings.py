import pytest
from pydantic import ValidationError

from flowshift.streamer.alerts.settings import ReceiverSettings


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
