"""A message as its receiver sees it: ids and a status, and nothing that a caller wrote."""

import msgspec

from ordfit.store.webhooks.outbox import Message


def webhook_id(message: Message) -> str:
    return f"msg_{message.id.hex}"


def event_type(message: Message) -> str:
    return f"{'job' if message.job else 'batch'}.{message.status}"


def body(message: Message) -> bytes:
    """The same bytes at every attempt."""
    data = {"id": message.job or message.batch, "status": message.status}
    if message.job:
        data["batch"] = message.batch
    payload = {"type": event_type(message), "timestamp": message.created_at, "data": data}
    return msgspec.json.encode(payload)
