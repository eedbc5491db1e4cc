"""The key of an environment's hashes. It is made on first use, and no stack owns it."""

import hmac
import secrets
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from typing import Any

import boto3
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from weirline.deployment import HASH_KEY, Deployment
from weirline.errors import BadInput
from weirline.sources.landing import Landing

_PROOF = "hash-key.txt"  # in the landing: a hash by the key, to tell it from any other


class HashKey:
    def __init__(self, secret: str) -> None:
        self._key = secret.encode()
        cipher_key = hmac.digest(self._key, b"\xffrows", "sha256")  # No text has these bytes.
        self._cipher = Cipher(algorithms.AES(cipher_key), modes.ECB())

    def of(self, text: str) -> str:
        return hmac.digest(self._key, text.encode(), "sha256").hex()

    def each(self, texts: Iterable[str | None]) -> list[str | None]:
        return [text if text is None else self.of(text) for text in texts]

    def hashed(self, values: pa.Array) -> pa.Array:
        """Redshift too compares text without the spaces at its end."""
        return pa.array(self.each(pc.ascii_rtrim(values, " ").to_pylist()), pa.string())

    def scrambled(self, hashes: np.ndarray) -> np.ndarray:
        """Plain hashes, or ids, made such that no guess at a value can be checked against them.

        Each is one block of the cipher, which serves as a quick keyed hash.
        """
        blocks = np.zeros((len(hashes), 2), "<i8")
        blocks[:, 0] = hashes
        mixed = self._cipher.encryptor().update(blocks.tobytes())
        return np.frombuffer(mixed, "<i8")[::2].copy()


def current() -> HashKey:
    return _key_of(Deployment.current())


@cache
def _key_of(deployment: Deployment) -> HashKey:
    client, name = boto3.client("secretsmanager"), f"{deployment.secrets_prefix}/{HASH_KEY}"
    landing = Landing(deployment.bucket)
    proof = landing.read(_PROOF)

    def stored() -> HashKey | None:
        gone = (
            client.exceptions.ResourceNotFoundException,
            client.exceptions.InvalidRequestException,
        )
        with suppress(*gone):
            return HashKey(client.get_secret_value(SecretId=name)["SecretString"])
        return None

    if not (key := stored()) and not proof:
        encrypted: dict[str, Any] = {"KmsKeyId": deployment.kms_key} if deployment.kms_key else {}
        with suppress(client.exceptions.ResourceExistsException):
            client.create_secret(Name=name, SecretString=secrets.token_hex(32), **encrypted)
        key = stored()
    if not key or (proof and proof != key.of(_PROOF).encode()):
        raise BadInput(
            f"The secret {name} was deleted or changed. With another key, no hash would match the "
            "stored ones, and forgotten rows would come back. Restore it in Secrets Manager."
        )
    if not proof:
        landing.write(_PROOF, key.of(_PROOF).encode())
    return key
