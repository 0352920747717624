"""Reads and writes Ed25519 keys in files: PEM and OpenSSH, encrypted or not.

The library that parses them is imported at its first use, since many commands read no key.
"""

import os
import re
from pathlib import Path

from cowitness.common.errors import InvalidInput, NotFound
from cowitness.common.text import decode_text
from cowitness.signing.keys import MlDsaKey, PrivateKey, PublicKey
from cowitness.signing.notes import VerifierKey

MAX_KEY_FILE_BYTES = 1 << 16

_MAKE_ONE = "Make one with: ssh-keygen -t ed25519, or: openssl genpkey -algorithm ed25519"


def read_private_key(path: Path | str, passphrase: str | None = None) -> PrivateKey:
    """Reads a private key's file. The passphrase is used only if the key is encrypted."""
    return parse_private_key(read_key_file(path), passphrase, str(path))[0]


def read_public_key(path: Path | str, passphrase: str | None = None) -> PublicKey:
    return parse_public_key(read_key_file(path), passphrase, str(path))


def parse_public_key(data: bytes, passphrase: str | None, source: str) -> PublicKey:
    """Reads PEM, OpenSSH, an `ed25519:` line or a verifier key, or a private key's public half."""
    text = decode_text(data, "bad-key", source).strip()
    if "PRIVATE KEY-----" in text:
        key = parse_private_key(text.encode(), passphrase, source)[0].public
    elif "\n" in text and "-----BEGIN" not in text:
        raise InvalidInput("bad-key", f"{source} has several lines.", "Give a file with one key.")
    elif "+" in text and len(text.split()) == 1:
        key = VerifierKey.parse(text).key
    elif text.startswith("ed25519:"):
        key = PublicKey.parse(text)
    else:
        key = _load_public(text, source)
    if isinstance(key, MlDsaKey) or not key.is_sound():
        raise InvalidInput("bad-key", f"{source} does not hold a sound Ed25519 key.", _MAKE_ONE)
    return key


def private_key_pem(key: PrivateKey, passphrase: str | None = None) -> bytes:
    """The key as PKCS#8 PEM, encrypted if there is a passphrase."""
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    try:
        encryption: serialization.KeySerializationEncryption = serialization.NoEncryption()
        if passphrase:
            encryption = serialization.BestAvailableEncryption(os.fsencode(passphrase))
        return Ed25519PrivateKey.from_private_bytes(key.seed()).private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption
        )
    except ValueError as error:
        raise InvalidInput("bad-passphrase", f"The passphrase cannot be used: {error}") from None


def read_key_file(path: Path | str) -> bytes:
    try:
        with Path(path).open("rb") as file:
            data = file.read(MAX_KEY_FILE_BYTES + 1)
    except FileNotFoundError:
        raise NotFound("no-key-file", f"There is no key file at {path}.") from None
    except OSError as error:
        raise InvalidInput("bad-key", f"Cannot read {path}: {error.strerror}.") from None
    if len(data) > MAX_KEY_FILE_BYTES:
        raise InvalidInput("bad-key", f"{path} has over {MAX_KEY_FILE_BYTES:,} bytes: not a key.")
    return data


def parse_private_key(data: bytes, passphrase: str | None, source: str) -> tuple[PrivateKey, bool]:
    """The key, and whether it was encrypted. `source` names the file in messages."""
    from cryptography.exceptions import InternalError, InvalidTag, UnsupportedAlgorithm
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

    text = decode_text(data, "bad-key", source).strip()
    if "PRIVATE KEY-----" not in text:
        raise InvalidInput(
            "bad-key",
            f"{source} holds no private key in PEM or OpenSSH form.",
            hint="If this is the public half, give the other file.",
        )

    def load(password: bytes | None) -> object:
        if "BEGIN OPENSSH PRIVATE KEY" in text:
            return serialization.load_ssh_private_key(text.encode() + b"\n", password)
        return serialization.load_pem_private_key(text.encode(), password)

    encrypted = False
    try:
        try:
            key = load(None)
        except TypeError:
            encrypted = True
            if not passphrase:
                raise InvalidInput(
                    "passphrase-needed",
                    f"{source} is encrypted.",
                    hint="Set COWITNESS_PASSPHRASE to its passphrase.",
                ) from None
            key = load(os.fsencode(passphrase))
    except UnsupportedAlgorithm as error:
        raise InvalidInput("unsupported-key", f"Cannot use {source}: {error}", _MAKE_ONE) from None
    except (ValueError, InvalidTag, InternalError):
        if encrypted:
            raise InvalidInput(
                "wrong-passphrase",
                f"The passphrase does not open {source}.",
                hint="Check COWITNESS_PASSPHRASE.",
            ) from None
        raise InvalidInput("bad-key", f"The private key in {source} is damaged.") from None
    if not isinstance(key, Ed25519PrivateKey):
        raise _other_algorithm(key, source)
    return PrivateKey(key.private_bytes_raw()), encrypted


def _load_public(text: str, source: str) -> PublicKey:
    from cryptography.exceptions import InternalError, UnsupportedAlgorithm
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

    if text.startswith("sk-"):
        raise InvalidInput(
            "unsupported-key",
            f"{source} is a FIDO security key, which cannot make plain Ed25519 signatures.",
            _MAKE_ONE,
        )
    key: object
    try:
        if "-----BEGIN" in text:
            key = serialization.load_pem_public_key(text.encode())
        else:
            key = serialization.load_ssh_public_key(text.encode())
    except (ValueError, UnsupportedAlgorithm, InternalError):
        raise InvalidInput(
            "bad-key",
            f"{source} holds no public key that can be read.",
            hint="Give PEM, an OpenSSH .pub file, an 'ed25519:' line or a verifier key.",
        ) from None
    if not isinstance(key, Ed25519PublicKey):
        raise _other_algorithm(key, source)
    return PublicKey(key.public_bytes_raw())


def _other_algorithm(key: object, source: str) -> InvalidInput:
    algorithm = re.sub("(Private|Public)Key$", "", type(key).__name__).lstrip("_")
    return InvalidInput(
        "unsupported-key", f"The key in {source} is {algorithm}, not Ed25519.", _MAKE_ONE
    )
