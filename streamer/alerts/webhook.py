"""A webhook that is signed as Standard Webhooks describes, and its Slack-compatible form."""

import base64
import hmac
import html
import time
from typing import Any

from flowshift.streamer.alerts.receiver import Receiver
from flowshift.streamer.alerts.records import Alert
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

    def send(self, alert: Alert) -> None:
        body = to_json(slack_message(alert)) if self._as_slack else alert.body
        name, now = alert.event.id, str(int(time.time()))
        headers = {"idempotency-key": name, "webhook-id": name, "webhook-timestamp": now}
        if self._keys:
            signed = f"{name}.{now}.".encode() + body
            digests = (base64.b64encode(hmac.digest(key, signed, "sha256")) for key in self._keys)
            headers["webhook-signature"] = " ".join(f"v1,{digest.decode()}" for digest in digests)
        self._request("POST", self._url, content=body, headers=headers)


def slack_message(alert: Alert) -> dict[str, Any]:
    """Slack shows `blocks`. Its notifications, and chat servers that imitate it, show `text`."""
    event = alert.event
    title = _TITLES.get(event.kind, event.kind) + (" further" if event.escalates else "")
    plain = f"{title} in {event.stream} at {event.period}\n{event.summary}"
    # A node's name must not become a link or call a whole channel.
    inert = plain.replace("@", "@\N{ZERO WIDTH SPACE}").replace("](", "]\N{ZERO WIDTH SPACE}(")
    # Nor, at the start of a line, a heading, a list or a quotation.
    inert = inert.replace("\n", "\n\N{ZERO WIDTH SPACE}")
    text = html.escape(inert, quote=False)
    sections = [{"type": "plain_text", "text": plain[:_SLACK_SECTION_LENGTH], "emoji": False}]
    if alert.url:
        link = f"<{html.escape(alert.url, quote=False)}|See what moved>"
        text += f"\n{link}"
        if len(link) <= _SLACK_SECTION_LENGTH:
            sections.append({"type": "mrkdwn", "text": link})
    return {
        "text": text,
        "blocks": [{"type": "section", "text": section} for section in sections],
        "unfurl_links": False,
    }
