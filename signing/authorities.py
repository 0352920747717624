"""Requests and checks RFC 3161 timestamps. It needs the 'timestamps' extra."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from cryptography.x509 import load_der_x509_certificate

from cowitness.common.errors import VerificationFailed, missing_extra
from cowitness.common.text import quoted

try:
    import rfc3161_client as rfc3161
    from asn1crypto import tsp
except ModuleNotFoundError:
    raise missing_extra("timestamps", "A timestamp authority in the trust file") from None

MAX_TOKEN_BYTES = 32 * 1024

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Stamped(NamedTuple):
    """What a verified timestamp says."""

    time: int
    """In microseconds since 1970."""
    authority: str
    """The subject of the certificate that signed."""


def timestamp_request(message: bytes) -> tuple[bytes, int | None]:
    """The request, which shows only the message's SHA-256, and its nonce."""
    request = rfc3161.TimestampRequestBuilder(message, rfc3161.HashAlgorithm.SHA256).build()
    return request.as_bytes(), request.nonce


def open_timestamp(
    token: bytes, message: bytes, roots: Sequence[bytes], nonce: int | None = None
) -> Stamped:
    """Raises `bad-timestamp` unless the token is for `message`, from an authority under `roots`.

    Certificates must have been valid at the token's time. Revocation is not looked up.
    """
    certificates = list(map(load_der_x509_certificate, roots))
    verifier = rfc3161.VerifierBuilder(roots=certificates, nonce=nonce).build()
    try:
        response = rfc3161.decode_timestamp_response(_in_order(token))
        if response.status != rfc3161.PKIStatus.GRANTED:
            raise ValueError(f"the request was refused, with status {response.status}")
        verifier.verify_message(response, message)
        (signer,) = response.signed_data.signer_infos
        (authority,) = [  # so no second certificate can pose as the one that signed
            each.subject.rfc4514_string()
            for each in map(load_der_x509_certificate, response.signed_data.certificates)
            if (each.issuer, each.serial_number) == (signer.issuer, signer.serial_number)
        ]
        time = response.tst_info.gen_time.replace(tzinfo=UTC)
    except Exception as error:  # noqa: BLE001 (its parsers raise many kinds)
        reason = quoted(error, 200)
        raise VerificationFailed("bad-timestamp", f"The timestamp fails: {reason}.") from None
    return Stamped((time - _EPOCH) // timedelta(microseconds=1), authority)


def _in_order(token: bytes) -> bytes:
    """Sorts the sets that no signature covers. The verifier demands DER, and DigiCert sends BER."""
    with suppress(ValueError, TypeError):  # the verifier says what is wrong with it
        signed = tsp.TimeStampResp.load(token)["time_stamp_token"]["content"]
        for name in ("digest_algorithms", "certificates", "crls"):
            members = [each.dump() for each in signed[name]]
            token = token.replace(b"".join(members), b"".join(sorted(members)), 1)
    return token
