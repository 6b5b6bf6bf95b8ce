"""A webhook that is signed as Standard Webhooks describes, and its Slack-compatible form."""

import base64
import hmac
import html
import time
from typing import Any

from flowshift.streamer.alerts.delivery import Delivery
from flowshift.streamer.alerts.receiver import Receiver
from flowshift.streamer.alerts.settings import ReceiverSettings
from flowshift.streamer.common.json_text import to_json

_TITLES = {
    "silent": "Silence",
    "change": "Flows changed",
    "reverted": "Flows went back",
    "volume": "Volume changed",
}
_SLACK_SECTION_LENGTH = 3000


class Webhook(Receiver):
    def __init__(self, settings: ReceiverSettings) -> None:
        super().__init__(settings)
        self._keys = settings.signing_keys()
        self._as_slack = settings.kind == "slack"

    def send(self, delivery: Delivery) -> None:
        body = to_json(slack_message(delivery)) if self._as_slack else delivery.body
        name, now = delivery.alert.id, str(int(time.time()))
        headers = {"idempotency-key": name, "webhook-id": name, "webhook-timestamp": now}
        if self._keys:
            signed = f"{name}.{now}.".encode() + body
            digests = (base64.b64encode(hmac.digest(key, signed, "sha256")) for key in self._keys)
            headers["webhook-signature"] = " ".join(f"v1,{digest.decode()}" for digest in digests)
        self._request("POST", self._url, content=body, headers=headers)


def slack_message(delivery: Delivery) -> dict[str, Any]:
    """Slack shows `blocks`. Its notifications, and chat servers that imitate it, show `text`."""
    alert = delivery.alert
    title = _TITLES.get(alert.kind, alert.kind) + (" further" if alert.escalates else "")
    plain = f"{title} in {alert.stream} at {alert.period}\n{alert.summary}"
    # A node's name must not become a link or call a whole channel.
    inert = plain.replace("@", "@\N{ZERO WIDTH SPACE}").replace("](", "]\N{ZERO WIDTH SPACE}(")
    # Nor, at the start of a line, a heading, a list or a quotation.
    inert = inert.replace("\n", "\n\N{ZERO WIDTH SPACE}")
    text = html.escape(inert, quote=False)
    sections = [{"type": "plain_text", "text": plain[:_SLACK_SECTION_LENGTH], "emoji": False}]
    if delivery.url:
        link = f"<{html.escape(delivery.url, quote=False)}|See what moved>"
        text += f"\n{link}"
        if len(link) <= _SLACK_SECTION_LENGTH:
            sections.append({"type": "mrkdwn", "text": link})
    return {
        "text": text,
        "blocks": [{"type": "section", "text": section} for section in sections],
        "unfurl_links": False,
    }
