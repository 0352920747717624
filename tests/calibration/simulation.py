"""Made-up witnesses, and the ledger's own vote as the judge of a policy."""

import random
from types import SimpleNamespace

from cowitness.consensus.format.digests import claim_digest, field_digests
from cowitness.consensus.format.fields import magnitude
from cowitness.consensus.verdict.gates import decide
from cowitness.consensus.verdict.inputs import SILENT, Blank, Stance, VerdictInputs, Word
from cowitness.consensus.verdict.scale import Scale
from cowitness.ledger.calibration import Case


def simulate(skills, events, *, seed=0, copiers=0, panel=None, answers=4, fields=("answer",)):
    """`skills` says how often each witness is right. Copiers repeat a feed that is 60% right."""
    chance = random.Random(seed)

    def answer(skill, truth):
        return (
            truth if chance.random() < skill else (truth + chance.randrange(1, answers)) % answers
        )

    cases = []
    for number in range(events):
        truth = {field: chance.randrange(answers) for field in fields}
        feed = {field: answer(0.6, truth[field]) for field in fields}
        claims = {
            name: {field: answer(skills[name], truth[field]) for field in fields}
            for name in chance.sample(sorted(skills), panel or len(skills))
        }
        claims |= {f"copier-{copy}": feed for copy in range(copiers)}
        cases.append(Case(f"event-{seed}-{number}", claims, truth))
    return cases


def vote(policy, case):
    """The claim, by field, that the ledger's vote lets through, or None."""
    stances, values = dict.fromkeys(case.silent, SILENT), {}
    for name, claim in case.claims.items():
        fields = field_digests(b"", claim or {})
        values |= {(field, digest): claim[field] for field, digest in fields.items()}
        word = Word(name, SimpleNamespace(fields=fields, content=None), None, 0)
        stances[name] = Stance(claim_digest(fields) if fields else Blank.ABSTAINED, [word])
    stances["\0"] = Stance(Blank.ABSTAINED)  # so that even one witness goes to a vote
    inputs = VerdictInputs("", stances, {}, scales=dict(scales(policy, values)))
    return {key[0]: values[key] for key in decide(inputs, policy).fields.items()} or None


def scales(policy, values):
    for field, spec in policy.form.tolerant.items():
        placed = sorted((magnitude(spec.type, v), d) for (f, d), v in values.items() if f == field)
        if placed:
            scale = Scale(placed[0][1])
            for at, (size, digest) in enumerate(placed[1:], 1):
                first = sum(not spec.near(lower, size) for lower, _ in placed[:at])
                scale.insert(digest, first, at, at)
            yield field, scale


def score(policy, cases):
    """The share that escalates, and the share of the rest that is wrong."""
    results = [(vote(policy, case), case.truth) for case in cases]
    wrong = [claim != truth for claim, truth in results if claim is not None]
    return 1 - len(wrong) / len(cases), sum(wrong) / max(len(wrong), 1)
