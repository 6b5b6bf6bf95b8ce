import base64
import logging
from contextlib import closing

import pytest
import standardwebhooks
from programs import free_port
from receivers import alert_of, event

from flowshift.streamer.delivery.receiver import DeliveryError
from flowshift.streamer.delivery.settings import ReceiverSettings
from flowshift.streamer.delivery.webhook import Webhook

KEY = b"a key of some length, for tests"
SECRET = "whsec_" + base64.b64encode(KEY).decode()


def send(url, alert, kind="webhook", **settings):
    with closing(Webhook(ReceiverSettings(kind=kind, url=url, **settings))) as webhook:
        webhook.send(alert)


@pytest.mark.parametrize("secret", [SECRET, SECRET.rstrip("="), KEY.decode() + "\n"])
def test_the_reference_library_verifies_the_signature(hook, secret):
    send(hook.url, alert_of(event(7)), secret=secret, token="abc")
    [request] = hook.taken
    verifier = standardwebhooks.Webhook(SECRET)
    assert verifier.verify(request.body, request.headers)["id"] == event(7).id
    assert request.headers["idempotency-key"] == event(7).id
    assert request.headers["authorization"] == "Bearer abc"
    with pytest.raises(standardwebhooks.WebhookVerificationError):
        verifier.verify(request.body.replace(b"4x", b"5x"), request.headers)


def test_names_stay_text_in_slack(hook):
    summary = "<!channel> & @here [a](http://localhost) rose" + "!" * 4000
    alert = alert_of(event(7, stream="*東京*", summary=summary))
    send(hook.url, alert, kind="slack")
    message = hook.taken[0].json
    words, link = message["text"].rsplit("\n", 1)
    assert not any(markup in words for markup in ("<", ">", "@here", "]("))
    assert link == f"<{alert.url}|See what moved>"
    shown = message["blocks"][0]["text"]
    assert (shown["type"], len(shown["text"])) == ("plain_text", 3000)
    assert shown["text"].startswith("Flows changed in *東京* at 7\n<!channel> & @here")


@pytest.mark.parametrize(
    ("status", "refused"), [(302, False), (400, True), (401, False), (429, False), (503, False)]
)
def test_only_a_2xx_counts_as_delivered(hook, status, refused):
    hook.answer = lambda request: status
    hook.reply_headers = {"retry-after": "12", "location": hook.url}
    with pytest.raises(DeliveryError, match=f"HTTP {status}") as caught:
        send(hook.url, alert_of(event(7)))
    assert (caught.value.refused, caught.value.retry_after, len(hook.seen)) == (refused, 12, 1)


def test_the_address_stays_out_of_errors_and_logs(hook, caplog):
    caplog.set_level(logging.DEBUG)
    send(f"{hook.url}/hidden", alert_of(event(7)))
    with pytest.raises(DeliveryError, match="refused") as caught:
        send(f"http://me:hidden@127.0.0.1:{free_port()}/hidden", alert_of(event(7)))
    assert "hidden" not in caplog.text + str(caught.value)


def test_slack_says_that_an_incident_grew_and_a_name_starts_no_heading(hook):
    grown = event(7, summary="# ops stopped sending", escalates=event(1).id)
    send(hook.url, alert_of(grown), kind="slack")
    title, summary, _ = hook.taken[0].json["text"].split("\n")
    assert title == "Flows changed further in trains at 7"
    assert summary == "\N{ZERO WIDTH SPACE}# ops stopped sending"
