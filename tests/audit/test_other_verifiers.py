"""Software that we did not write accepts what we sign."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from cowitness.consensus.records.entries import Entry
from cowitness.signing.passkeys import Passkey
from tests.audit.forging import Log
from tests.support import absent

GOPATH = Path("/usr/share/gocode")  # where Debian's golang-golang-x-mod-dev installs


@pytest.mark.slow
def test_go_checks_inclusion_and_consistency_from_our_tiles(long, tmp_path):
    if not shutil.which("go") or not (GOPATH / "src/golang.org/x/mod/sumdb").is_dir():
        absent("Go and its x/mod package are not installed")
    environment = os.environ | {"GO111MODULE": "off", "GOPATH": str(GOPATH)}
    program, source = tmp_path / "sumdb", Path(__file__).with_name("sumdb") / "main.go"
    subprocess.run(["go", "build", "-o", program, source], env=environment, check=True)

    def run(export, earlier):
        (tmp_path / "earlier").write_bytes(log.rewritten(earlier).checkpoint)
        command = [program, export, long.ledger.key(), tmp_path / "earlier"]
        return subprocess.run(command, capture_output=True, text=True)

    log = Log.of(long.ledger)
    entries = log.parsed()
    assert run(long.export, entries[:300]).stdout == "528 entries included; consistent with 300\n"
    assert "invalid transparency proof" in run(long.export, entries[1:301]).stderr

    bundle = shutil.copytree(long.export, tmp_path / "export") / "tile/entries/001"
    bundle.write_bytes(bundle.read_bytes().replace(b'"by":"a"', b'"by":"b"', 1))
    assert "invalid transparency proof" in run(tmp_path / "export", entries[:300]).stderr


def test_securesystemslib_verifies_every_ed25519_statement_as_a_dsse_envelope(original):
    try:
        from securesystemslib.dsse import Envelope
        from securesystemslib.exceptions import VerificationError
        from securesystemslib.signer import SSlibKey
    except ImportError:
        absent("securesystemslib is not installed")

    for ours in (Entry.parse(raw).envelope for raw in original.log.raws):
        if isinstance(ours.key, Passkey):
            continue  # it signs an assertion, which DSSE's libraries do not read
        key = SSlibKey(str(ours.key), "ed25519", "ed25519", {"public": ours.key.raw.hex()})
        theirs = Envelope.from_dict(ours.to_json())
        assert theirs.verify([key], 1) == {key.keyid: key}
    theirs.payload += b" "
    with pytest.raises(VerificationError):
        theirs.verify([key], 1)
