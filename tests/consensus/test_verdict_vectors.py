"""specs/vectors/verdicts.txt, each case played through a real ledger."""

import re

import pytest

from cowitness.consensus import ConsensusPolicy
from cowitness.ledger import Ledger
from tests.harness import Clock, equivocate, without_syncs
from tests.support import ROOT

LINES = (ROOT / "specs/vectors/verdicts.txt").read_text().splitlines()
CASES = [" ".join(line.split()) for line in LINES if line and not line.startswith("#")]


@pytest.fixture(scope="module")
def stage(tmp_path_factory):
    with without_syncs(Ledger.init(tmp_path_factory.mktemp("stage") / "ledger")) as ledger:
        ledger.enroll(*(f"w{n}" for n in range(5)))
        ledger.enroll("o0", "o1", roles=["oracle"])
        yield ledger
        ledger.verify()


def claim_of(word):
    return {f"f{at}": letter for at, letter in enumerate(word) if letter not in "_-"}


@pytest.mark.parametrize("case", CASES)
def test_case(stage, case, monkeypatch):
    settings, testimony, expected = map(str.strip, case.split("|"))
    name, clock = f"case-{CASES.index(case)}", Clock(monkeypatch)
    clock.advance(1000 * CASES.index(case))
    document = f'name = "{name}"; oracles = ["o0", "o1"]; {settings}'.replace(";", "\n")
    stage.add_policy(ConsensusPolicy.from_toml(document))
    words = re.findall(r"[^\s\[\]!]+", testimony)
    witnesses = {f"w{n}": word for n, word in enumerate(words) if not word.startswith("@")}
    oracles = {f"o{n}": word[1:] for n, word in enumerate(words[len(witnesses) :])}
    grouped = len(testimony.partition("]")[0].split()) if "]" in testimony else 0
    for place, witness in enumerate(witnesses):
        stage.enroll(witness, group="one-model" if place < grouped else "", update=True)

    stage.open(name, witnesses, policy=name, oracles=oracles, deadline=100)
    for speaker, word in (witnesses | oracles).items():
        for claim in word.split("/") if word != "." else ():
            equivocate(stage, name, claim_of(claim), speaker)
    clock.advance(100 if testimony.endswith("!") else 0)

    status = stage.status(name)
    verdict, why, *winner = expected.split()
    assert (status.verdict, status.method or status.reason) == (verdict, why)
    assert status.claim == (claim_of(winner[0]) if winner else None)
