"""Standard Webhooks secrets and signatures."""

import base64
import binascii
import hmac
import secrets

_PREFIX = "whsec_"


def new_secret() -> str:
    return _PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()


def key_of(secret: str) -> bytes:
    """Raises `ValueError` with the fix, and without the secret."""
    encoded = secret.removeprefix(_PREFIX)
    try:
        key = base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    except ValueError:
        key = b""
    if not 16 <= len(key) <= 128:
        raise ValueError(f"Use {_PREFIX} followed by 16 to 128 random bytes in base64.")
    return key


def clean_secret(text: str) -> str:
    return _PREFIX + base64.b64encode(key_of(text.strip())).decode()


def signature(key: bytes, message_id: bytes, timestamp: bytes, body: bytes) -> bytes:
    digest = hmac.digest(key, b".".join((message_id, timestamp, body)), "sha256")
    return b"v1," + binascii.b2a_base64(digest, newline=False)
