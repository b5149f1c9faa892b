"""The facts in the `config` topic, and the encryption of its records."""

import hashlib
import os

import msgspec
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from hookledger_common.entities import AnyEntity
from hookledger_common.events import MessageAccepted
from hookledger_common.settings import StartupError


class Receipt(msgspec.Struct, frozen=True):
    """Digests of a request's idempotency key and of its body."""

    key: bytes
    body: bytes


class Change(msgspec.Struct, frozen=True, omit_defaults=True):
    """Entities saved or deleted together.

    It was decided on the config as it stood before offset `basis`. Every reader skips it if one
    of its `scopes` has changed since, so the rules that decided it need never be run again.
    """

    id: str
    actor: str
    basis: int
    scopes: tuple[str, ...]
    saved: tuple[AnyEntity, ...] = ()
    deleted: tuple[AnyEntity, ...] = ()
    receipt: Receipt | None = None
    alerts: tuple[MessageAccepted, ...] = ()
    """They share its record, so that no crash can part them from it. A dispatcher appends them."""


class _Sealed(msgspec.Struct, tag="config.changed/1", array_like=True):
    key_id: bytes
    nonce: bytes
    ciphertext: bytes


class Seal:
    """Encrypts a whole change with AES-GCM, so no new field can be left in the clear."""

    def __init__(self, encryption_key: str) -> None:
        key = HKDF(SHA256(), 32, None, b"hookledger config").derive(encryption_key.encode())
        self._cipher = AESGCM(key)
        self._key_id = hashlib.sha256(key).digest()[:8]

    def close(self, change: Change) -> bytes:
        nonce = os.urandom(12)
        ciphertext = self._cipher.encrypt(nonce, msgspec.msgpack.encode(change), None)
        return msgspec.msgpack.encode(_Sealed(self._key_id, nonce, ciphertext))

    def open(self, record: bytes) -> Change:
        sealed = msgspec.msgpack.decode(record, type=_Sealed)
        if sealed.key_id != self._key_id:
            raise StartupError(
                "The config topic was written with another HOOKLEDGER_ENCRYPTION_KEY. Set that one."
            )
        plaintext = self._cipher.decrypt(sealed.nonce, sealed.ciphertext, None)
        return msgspec.msgpack.decode(plaintext, type=Change)
