"""A serializer that encrypts what another one writes."""

from __future__ import annotations

import os
from collections.abc import Callable
from importlib import import_module
from typing import Any, Self

from redraft.checkpoint.serde.base import CipherProtocol, SerializerProtocol
from redraft.checkpoint.serde.jsonplus import JsonPlusSerializer
from redraft.errors import StorageError

__all__ = ["EncryptedSerializer"]

_KEY_VARIABLE = "LANGGRAPH_AES_KEY"
_NONCE = _TAG = 16


class EncryptedSerializer(SerializerProtocol):
    """Adds `+` and the cipher's name to each tag. Records written before encryption was on still load."""

    def __init__(self, cipher: CipherProtocol, serde: SerializerProtocol | None = None) -> None:
        self.cipher = cipher
        self.serde = JsonPlusSerializer() if serde is None else serde

    def dumps_typed(self, obj: Any) -> tuple[str, bytes]:
        """Serialize and encrypt a value. The cipher's name is added to the tag."""
        tag, plaintext = self.serde.dumps_typed(obj)
        name, ciphertext = self.cipher.encrypt(plaintext)
        return f"{tag}+{name}", ciphertext

    def loads_typed(self, data: tuple[str, bytes]) -> Any:
        """Decrypt and read a value. One that was stored without a cipher is read as it is."""
        tag, plus, name = data[0].partition("+")
        if not plus:
            return self.serde.loads_typed(data)
        try:
            plaintext = self.cipher.decrypt(name, bytes(data[1]))
        except Exception as error:
            raise StorageError(
                f"A record cannot be decrypted ({error!r}): the key is wrong, or the record is damaged. "
                "Use the key that the thread was written with."
            ) from error
        return self.serde.loads_typed((tag, plaintext))

    @classmethod
    def from_pycryptodome_aes(cls, serde: SerializerProtocol | None = None, **kwargs: Any) -> Self:
        """Encrypt with AES, in EAX mode unless `mode` is given. The key is `key` or LANGGRAPH_AES_KEY."""
        key = kwargs.pop("key", None)
        if key is None:
            if _KEY_VARIABLE not in os.environ:
                raise ValueError(f"There is no encryption key. Pass key=, or set {_KEY_VARIABLE}.")
            key = os.environ[_KEY_VARIABLE]
        key = key.encode() if isinstance(key, str) else key
        if len(key) not in (16, 24, 32):
            raise ValueError(f"An AES key must be 16, 24 or 32 bytes long, and this one has {len(key)}.")
        return cls(_Aes(key, kwargs), serde)


class _Aes:
    """Writes the nonce, the authentication tag and the ciphertext, in that order."""

    def __init__(self, key: bytes, options: dict[str, Any]) -> None:
        try:
            aes = import_module("Crypto.Cipher.AES")
        except ImportError:
            raise ImportError("AES encryption needs pycryptodome: pip install pycryptodome") from None
        options = {"mode": aes.MODE_EAX, **options}
        if options["mode"] not in (aes.MODE_EAX, aes.MODE_GCM, aes.MODE_SIV) or options.keys() != {"mode"}:
            raise ValueError("The only AES option is mode, which must be MODE_EAX, MODE_GCM or MODE_SIV.")
        self._new: Callable[[bytes], Any] = lambda nonce: aes.new(key, nonce=nonce, **options)

    def encrypt(self, plaintext: bytes) -> tuple[str, bytes]:
        nonce = os.urandom(_NONCE)
        ciphertext, tag = self._new(nonce).encrypt_and_digest(plaintext)
        return "aes", nonce + tag + ciphertext

    def decrypt(self, ciphername: str, ciphertext: bytes) -> bytes:
        if ciphername != "aes":
            raise ValueError(f"it was encrypted with {ciphername!r}, not AES")
        nonce, tag, body = (
            ciphertext[:_NONCE],
            ciphertext[_NONCE : _NONCE + _TAG],
            ciphertext[_NONCE + _TAG :],
        )
        return bytes(self._new(nonce).decrypt_and_verify(body, tag))
