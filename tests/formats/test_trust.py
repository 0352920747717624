from itertools import combinations

import pytest

from cowitness.signing.checkpoints import Checkpoint
from cowitness.signing.notes import Note, VerifierKey, cosign
from cowitness.signing.trust import MAX_TRUST_BYTES, Trust
from tests.formats.example import COSIGNER, LOG, LOG_KEY, NOTE, fails, key, quorum

KEYS = {name: key(number) for number, name in enumerate("abcde")}
VKEYS = {name: VerifierKey(name, k.public, cosigner=True) for name, k in KEYS.items()}
PLAIN = Checkpoint.peek(NOTE).sign(LOG_KEY)
HEAD = f"log {LOG} https://example.com/ledger\n" + "".join(
    f"witness {name.upper()} {vkey}\n" for name, vkey in VKEYS.items()
)
POLICY = f"""{HEAD}
  # two of ours and one of theirs
group ours 2 A B C
group theirs\tany D E
group both all ours theirs
quorum both
"""


def cosigned(names):
    return PLAIN + b"".join(cosign(Note.parse(PLAIN).text, n, KEYS[n], 1) for n in names)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("text", [f"# ours\n{LOG}\n\n{COSIGNER}", POLICY], ids=["keys", "policy"])
def test_files_as_windows_saves_them(text, encoding):
    trust = Trust.parse(text.replace("\n", "\r\n").encode(encoding))
    assert trust == Trust.parse(text)
    assert trust.logs == (LOG,)


def test_nested_groups_against_every_set_of_signers():
    trust = Trust.parse(POLICY)
    for names in (set(c) for count in range(6) for c in combinations(KEYS, count)):
        note = cosigned(sorted(names) * 2)
        if len(names & set("abc")) >= 2 and names & set("de"):
            assert quorum(trust, note) == sorted(names)
        else:
            assert quorum(trust, note) is None


def test_a_list_of_keys_needs_all_its_cosigners():
    assert quorum(Trust.of(LOG, LOG), NOTE) == []
    assert quorum(Trust.of(LOG, COSIGNER), NOTE) == [COSIGNER.name]
    assert quorum(Trust.of(LOG, COSIGNER, VKEYS["a"]), NOTE) is None


def test_a_quorum_of_one_named_cosigner():
    trust = Trust.parse(HEAD + "quorum B")
    assert quorum(trust, cosigned("b")) == ["b"]
    assert quorum(trust, cosigned("acde")) is None


def test_a_bad_cosignature_fails_even_where_none_is_needed():
    trust = Trust.parse(HEAD + "quorum none")
    assert quorum(trust, PLAIN) == []
    with fails("bad-signature"):
        quorum(trust, PLAIN + cosign("other\n", "a", KEYS["a"], 1))


def test_deep_nesting_needs_no_recursion():
    chain = "".join(f"group g{n + 1} all g{n}\n" for n in range(5000))
    trust = Trust.parse(f"{HEAD}group g0 all A\n{chain}quorum g5000")
    assert quorum(trust, cosigned("a")) == ["a"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no log's key"),
        (str(COSIGNER), "no log's key"),
        (f"{LOG}\nnonsense", "Line 2"),
        (HEAD, "no quorum"),
        (HEAD + "quorum A\nquorum B", "only one quorum"),
        (HEAD + "quorum g\ngroup g all A", "not defined"),
        (HEAD + "group g all g", "not defined"),
        (HEAD + "group g 0 A", "cannot need 0"),
        (HEAD + "group g 2 A", "cannot need 2"),
        (HEAD + "group g 2 A A", "already a member"),
        (HEAD + "group g all", "Expected: group"),
        (HEAD + "group A all B", "taken"),
        (HEAD + "group none all B", "taken"),
        (HEAD + f"witness F {VerifierKey('f', KEYS['a'].public, True)}\nquorum A", "listed twice"),
        (HEAD + f"witness F {LOG}", "not a cosigner's"),
        (HEAD + f"log {COSIGNER}", "not a log's"),
        (b"\xff", "not text"),
        ("#" * (MAX_TRUST_BYTES + 1), "at most"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_malformed_files(text, cause):
    with fails("bad-trust", match=cause):
        Trust.parse(text)
