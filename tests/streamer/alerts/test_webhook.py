import base64
import logging
import time
from contextlib import closing
from email.utils import formatdate

import pytest
import standardwebhooks
from programs import free_port
from receivers import delivery_of, event

from flowshift.streamer.alerts import receiver
from flowshift.streamer.alerts.receiver import DeliveryError
from flowshift.streamer.alerts.settings import ReceiverSettings
from flowshift.streamer.alerts.webhook import Webhook

KEY = b"a key of some length, for tests"
SECRET = "whsec_" + base64.b64encode(KEY).decode()


def send(url, alert, kind="webhook", **settings):
    with closing(Webhook(ReceiverSettings(kind=kind, url=url, **settings))) as webhook:
        webhook.send(alert)


@pytest.mark.parametrize("secret", [SECRET, SECRET.rstrip("="), KEY.decode() + "\n"])
def test_the_reference_library_verifies_the_signature(hook, secret):
    send(hook.url, delivery_of(event(7)), secret=secret, token="abc")
    [request] = hook.taken
    verifier = standardwebhooks.Webhook(SECRET)
    assert verifier.verify(request.body, request.headers)["id"] == event(7).id
    assert request.headers["idempotency-key"] == event(7).id
    assert request.headers["authorization"] == "Bearer abc"
    with pytest.raises(standardwebhooks.WebhookVerificationError):
        verifier.verify(request.body.replace(b"4x", b"5x"), request.headers)


def test_while_the_secret_changes_either_key_verifies(hook):
    old = "whsec_" + base64.b64encode(b"too short").decode()
    send(hook.url, delivery_of(event(7)), secret=SECRET, old_secret=old)
    [request] = hook.taken
    for secret in SECRET, old:
        assert standardwebhooks.Webhook(secret).verify(request.body, request.headers)


def test_names_stay_text_in_slack(hook):
    summary = "<!channel> & @here [a](http://localhost) rose" + "!" * 4000
    alert = delivery_of(event(7, stream="*東京*", summary=summary))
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
        send(hook.url, delivery_of(event(7)))
    assert (caught.value.refused, caught.value.retry_after, len(hook.seen)) == (refused, 12, 1)


def failure(url, **settings):
    with pytest.raises(DeliveryError) as caught:
        send(url, delivery_of(event(7)), **settings)
    return caught.value


@pytest.mark.parametrize(
    ("status", "reason"),
    [(403, "action_prohibited"), (404, "no_service"), (410, "channel_is_archived"), (500, "oops")],
)
def test_slack_s_reason_is_passed_on(hook, status, reason):
    hook.answer, hook.reply_body = lambda request: status, reason.encode()
    error = failure(f"{hook.url}/services/T0/B0/hidden", kind="slack")
    assert str(error).endswith(f": {reason!r}")
    assert (error.gone, error.choked) == (status == 410, status == 500)


@pytest.mark.parametrize("status", [400, 404])
def test_a_reply_that_quotes_the_address_or_the_token_is_masked(hook, status):
    hook.answer = lambda request: status
    hook.reply_body = b"no route %2Fhook%2Fhidden1 for Bearer hidden2"
    said = str(failure(f"{hook.url}/hidden1", token="hidden2"))
    assert "no route" in said and "hidden" not in said


def test_retry_after_may_be_a_date(hook):
    hook.answer = lambda request: 429
    hook.reply_headers = {"retry-after": formatdate(time.time() + 3600, usegmt=True)}
    assert 3000 < failure(hook.url).retry_after <= 3600


def test_no_answer_in_time_lets_other_alerts_take_turns(hook, monkeypatch):
    monkeypatch.setattr(receiver, "TIMEOUT_SECONDS", 0.05)
    hook.answer = lambda request: time.sleep(1) or 200
    assert failure(hook.url).choked
    assert not failure(f"http://127.0.0.1:{free_port()}").choked


def test_the_address_stays_out_of_errors_and_logs(hook, caplog):
    caplog.set_level(logging.DEBUG)
    send(f"{hook.url}/hidden", delivery_of(event(7)))
    with pytest.raises(DeliveryError, match="refused") as caught:
        send(f"http://me:hidden@127.0.0.1:{free_port()}/hidden", delivery_of(event(7)))
    assert "hidden" not in caplog.text + str(caught.value)


def test_slack_says_that_an_incident_grew_and_a_name_starts_no_heading(hook):
    grown = event(7, summary="# ops stopped sending", escalates=event(1).id)
    send(hook.url, delivery_of(grown), kind="slack")
    title, summary, _ = hook.taken[0].json["text"].split("\n")
    assert title == "Flows changed further in trains at 7"
    assert summary == "\N{ZERO WIDTH SPACE}# ops stopped sending"
