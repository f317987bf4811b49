"""Secrets and signatures, in the symmetric scheme of the Standard Webhooks specification."""

import hmac
from base64 import b64encode
from collections.abc import Iterable
from secrets import token_bytes

_SECRET_BYTES = 32  # the specification allows 24 to 64


def new_secret() -> bytes:
    return token_bytes(_SECRET_BYTES)


def serialise_secret(secret: bytes) -> str:
    """In the form that receivers' libraries take."""
    return f"whsec_{b64encode(secret).decode()}"


def signed_headers(id: str, timestamp: int, body: bytes, secrets: Iterable[bytes]) -> dict[str, str]:
    """With one signature for each secret. A receiver accepts the message if any of them matches."""
    content = f"{id}.{timestamp}.".encode() + body
    signatures = (f"v1,{b64encode(hmac.digest(secret, content, 'sha256')).decode()}" for secret in secrets)
    return {"webhook-id": id, "webhook-timestamp": str(timestamp), "webhook-signature": " ".join(signatures)}
