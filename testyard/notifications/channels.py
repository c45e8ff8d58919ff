"""The outbox's ways to reach people and their services."""

from testyard.notifications.messages import send_alert, send_digest
from testyard.notifications.webhooks import post_event
from testyard.outbox.channel import Channel

CHANNELS = [
    Channel("alert", send_alert),
    Channel("digest", send_digest, together=True),
    Channel("webhook", post_event),
]
