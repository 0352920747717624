from dataclasses import replace

import pytest

from cowitness.signing.checkpoints import Checkpoint
from cowitness.signing.keys import PublicKey
from cowitness.signing.notes import MAX_NOTE_BYTES, Note, VerifierKey, cosign, sign_note
from cowitness.storage.proofs import InclusionProof
from tests.formats.example import (
    COSIGNER,
    COSIGNER_KEY,
    LOG,
    LOG_KEY,
    NOTE,
    ORIGIN,
    PROOF,
    fails,
    key,
)

TEXT = Note.parse(NOTE).text
ROOT = TEXT.split("\n")[2]
LOG_LINE, COSIGNER_LINE = map(bytes, Note.parse(NOTE).signatures)
STRANGER_LINE = "— stranger AAAAAAAA\n".encode()


def test_text_may_hold_blank_lines_and_unicode_line_separators():
    text = "one\n\ntwo\u2028three\x85\n\n"
    note = Note.parse(sign_note(text, ORIGIN, LOG_KEY))
    assert (note.text, note.verify(LOG)) == (text, [LOG])


def test_strangers_are_ignored_and_a_repeated_line_counts_once():
    assert Note.parse(NOTE + STRANGER_LINE * 97 + LOG_LINE).verify(LOG, LOG) == [LOG]


def test_one_key_under_two_names_counts_once():
    alias = replace(COSIGNER, name="alias")
    note = Note.parse(NOTE).merge(cosign(TEXT, "alias", COSIGNER_KEY, 5))
    assert note.verify(alias) == [alias]
    assert note.verify(COSIGNER, alias) == [COSIGNER]


def test_an_unknown_key_is_not_called_tampering():
    with fails("unknown-key", match="93727de6"):
        Note.parse(NOTE).verify(VerifierKey(ORIGIN, key(9).public))
    with fails("unknown-key"):
        Note.parse(NOTE).verify()


def test_one_bad_line_of_ours_rejects_the_note_wherever_it_stands():
    other = bytes(Note.parse(sign_note("other\n", ORIGIN, LOG_KEY)).signatures[0])
    for lines in (LOG_LINE + other, other + LOG_LINE):
        with fails("bad-signature"):
            Note.parse(TEXT.encode() + b"\n" + lines).verify(LOG)


def test_a_cosignature_covers_its_time():
    line = Note.parse(NOTE).signatures[1]
    with fails("bad-signature"):
        Note(TEXT, (replace(line, value=b"\x01" + line.value[1:]),)).verify(COSIGNER)
    with fails("bad-time"):
        cosign(TEXT, COSIGNER.name, COSIGNER_KEY, 0)


def test_merging_replaces_a_keys_earlier_line():
    note = Note.parse(NOTE).merge(cosign(TEXT, COSIGNER.name, COSIGNER_KEY, 1800000000))
    assert (len(note.signatures), note.cosigned_at(COSIGNER)) == (2, 1800000000)
    assert bytes(note.only(LOG)) == TEXT.encode() + b"\n" + LOG_LINE


@pytest.mark.parametrize(
    "data",
    [
        b"",
        TEXT.encode(),
        TEXT.encode() + b"\n",
        NOTE[:-1],
        NOTE + b"\n",
        NOTE.replace(b"\n", b"\r\n"),
        b"\t" + NOTE,
        b"\xff" + NOTE,
        NOTE.replace("—".encode(), b"-"),
        NOTE.replace(b"29ws=", b"29wt="),
        NOTE.replace(b"29ws=", b"29ws"),
        NOTE + "— a+b AAAAAAAA\n".encode(),
        NOTE + "— short AAAA\n".encode(),
        NOTE + STRANGER_LINE * 99,
        b"x" * MAX_NOTE_BYTES + NOTE,
    ],
    ids=lambda data: str(len(data)),
)
def test_malformed_notes(data):
    with fails("bad-note"):
        Note.parse(data)


def test_what_could_not_be_read_back_is_not_signed():
    for text, keys in (("no newline", [LOG_KEY]), ("\ud800\n", [LOG_KEY]), ("fine\n", [])):
        with fails("bad-note"):
            sign_note(text, ORIGIN, *keys)
    for name in ("", "a b", "a+b", "a\u00a0b", "a\x1b", "x" * 1025):
        with fails("bad-key-name"):
            sign_note("fine\n", name, LOG_KEY)


@pytest.mark.parametrize(
    "text",
    [
        str(LOG).replace("93727de6", "93727DE6"),
        str(LOG).replace("ledger", "other"),
        str(LOG)[:-4],
        str(LOG) + "\n",
        str(LOG.key),
        str(VerifierKey("small-order", PublicKey(b"\x01" + bytes(31)))),
        "PRIVATE+KEY+name+93727de6+secret",
    ],
)
def test_malformed_verifier_keys(text):
    with fails("bad-key") as caught:
        VerifierKey.parse(text)
    assert "secret" not in str(caught.value)


def test_a_checkpoint_signed_during_rotation_opens_with_either_key():
    checkpoint = Checkpoint.peek(NOTE)
    note = checkpoint.sign(LOG_KEY, key(1))
    assert Checkpoint.open(note, LOG) == checkpoint
    assert Checkpoint.open(note, VerifierKey(ORIGIN, key(1).public)) == checkpoint


def test_neither_a_cosigner_nor_another_trusted_log_can_sign_for_a_log():
    with fails("unknown-key"):
        Checkpoint.open(TEXT.encode() + b"\n" + COSIGNER_LINE, LOG, COSIGNER, origin=ORIGIN)
    with fails("wrong-origin"):
        Checkpoint.open(sign_note(TEXT, "other", key(1)), LOG, VerifierKey("other", key(1).public))
    with fails("wrong-origin"):
        Checkpoint.open(NOTE, LOG, origin="other")


def test_extension_lines_are_allowed():
    assert Checkpoint.open(sign_note(TEXT + "more\n", ORIGIN, LOG_KEY), LOG).size == 3


@pytest.mark.parametrize(
    "text",
    [
        *(f"o\n{size}\n{ROOT}\n" for size in ("03", "+3", "-3", "1_0", "٣", " 3", 2**63)),
        f"\n3\n{ROOT}\n",
        f"o\n3\n{ROOT}\n\nmore\n",
        "o\n3\nAAAA\n",
        "o\n3\n",
    ],
)
def test_malformed_checkpoints(text):
    with fails("bad-checkpoint"):
        Checkpoint.peek(sign_note(text, "o", LOG_KEY))


@pytest.mark.parametrize("extra", [b"", b"\x00\n\n"])
def test_a_proof_carries_extra_data(extra):
    proof = replace(InclusionProof.parse(PROOF), extra=extra)
    assert InclusionProof.parse(bytes(proof)) == proof


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b"@v1", b"@v2"),
        (b"\n", b"\r\n"),
        (b"index 1\n", b""),
        (b"index 1", b"index 01"),
        (b"index 1\n", b"index 1\nextra AAAA\n"),
        (b"index 1\n", b"index 1\n" + (ROOT.encode() + b"\n") * 62),
        (b"\n" + NOTE, b""),
    ],
    ids=range(7),
)
def test_malformed_proofs(old, new):
    with fails("bad-proof"):
        InclusionProof.parse(PROOF.replace(old, new))
