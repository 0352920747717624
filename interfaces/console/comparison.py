"""An event's distinct claims, set against each other path by path."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import count
from typing import Any

from cowitness.common.text import letter
from cowitness.consensus import ConsensusPolicy
from cowitness.interfaces.console.calls.base import Json, parts
from cowitness.interfaces.console.differences import excerpt, leaves, marked_value, spelled
from cowitness.interfaces.console.excerpts import Excerpts
from cowitness.ledger import FindingInfo, Said, Status, Step, wording

_STANDINGS = ("undecided", "differs", "near", "same")
_RECALLED = 3


class ClaimComparison:
    """Claims are lettered as in the verifier's last brief, and the rest in the manifest's order.

    Putting the largest camp first would be a recommendation.
    """

    def __init__(self, status: Status, steps: Sequence[Step], policy: ConsensusPolicy) -> None:
        self._status, self._policy, self._form = status, policy, policy.form
        self._briefs = {
            step.index: {label: self._key(claim) for label, claim in briefed.items() if claim}
            for step in steps
            if step.index and step.kind == "brief" and (briefed := step.details.get("claims"))
        }
        self._backers: dict[str, list[tuple[str, Said]]] = {}
        self._aside: list[tuple[str, Said]] = []
        for speaker in (*status.witnesses, *status.oracles):
            for said in speaker.statements:
                if said.claim and said.standing != "amended":
                    self._backers.setdefault(self._key(said.claim), []).append((speaker.name, said))
                elif said.claim or said.evidence:
                    self._aside.append((speaker.name, said))
        last = self._briefs[max(self._briefs)] if self._briefs else {}
        self._labels = {key: label for label, key in last.items()}
        free = (label for label in map(letter, count()) if label not in last)
        self._labels |= {key: next(free) for key in self._backers if key not in self._labels}
        self._keys = [key for key in self._labels if key in self._backers]
        self._claims: list[Json] = [json.loads(key) for key in self._keys]

    def to_json(self, load: Callable[[str], bytes], won: Json) -> Json:
        """`load` gives a file by its digest, and `won` has the value that each vote gave."""
        rows, excerpts = self._rows(), Excerpts(load)

        def statement(name: str, said: Said) -> Json:
            flat, voted = self._form.flat(said.claim or {}), self._form.voted(said.claim or {})
            return said.to_json() | {
                "by": name,
                "not_counted": wording.NOT_COUNTED.get(said.standing),
                "notes": {field: flat[field] for field in flat if field not in voted},
            }

        return {
            "claims": [
                {
                    "label": self._labels[key],
                    "gist": _gist(rows, at),
                    "backers": [statement(*each) for each in self._backers[key]],
                    "cited": self._cited(key, excerpts),
                }
                for at, key in enumerate(self._keys)
            ],
            "rows": rows,
            "aside": [
                statement(name, said) | {"evidence": excerpts.shown(said.evidence, [])}
                for name, said in self._aside
            ],
            "draft": self._draft(won),
        }

    def finding(self, found: FindingInfo) -> wording.Phrase:
        """In this page's letters. If its own brief had others, it says what those are here."""
        upheld = (
            k for k in self._keys if self._backers[k][0][1].claim_digest == found.claim_digest
        )
        said = wording.finding(found, next((f"Claim {self._labels[key]}" for key in upheld), None))
        brief = self._briefs.get(max((i for i in self._briefs if i < found.index), default=0), {})
        now = {label: self._labels.get(key) for label, key in brief.items()}
        if all(label == now[label] for label in now):
            return said
        letters = (f"its {a} is {f'{b} here' if b else 'since amended'}" for a, b in now.items())
        return wording.Phrase(said, wording.warning(f"of an earlier brief: {', '.join(letters)}"))

    def _cited(self, key: str, excerpts: Excerpts) -> list[Json]:
        """A claim's evidence against the other claims', once for all who gave the very same."""
        rivals = [
            (f"Claim {self._labels[other]}", said.evidence)
            for other in self._keys
            for _, said in self._backers[other]
            if other != key
        ]
        groups: dict[str, Json] = {}
        for name, said in self._backers[key]:
            if (text := spelled(said.evidence)) not in groups:
                groups[text] = {"by": [], "evidence": excerpts.shown(said.evidence, rivals)}
            groups[text]["by"].append(name)
        return list(groups.values())

    def _key(self, claim: Mapping[str, Any]) -> str:
        return json.dumps(self._form.voted(claim), sort_keys=True)

    def _rows(self) -> list[Json]:
        """One for each path, those that need a person's eye first."""
        fields = {name for claim in self._claims for name in claim}.union(self._status.undecided)
        rows = [row for name in sorted(fields) for row in self._rows_of(name)]
        return sorted(rows, key=lambda row: _STANDINGS.index(row["standing"]))

    def _rows_of(self, field: str) -> Iterable[Json]:
        status = self._status
        sides = range(len(self._claims))
        stated = {at: claim[field] for at, claim in enumerate(self._claims) if field in claim}
        # Field by field, a claim that omits a field abstains from it.
        voting = sides if self._policy.compare == "whole" else list(stated)
        tally = next((each for each in status.tally if each.field == field), None)
        near = tally and tally.within and field not in status.differing_fields
        alike = len(set(map(spelled, stated.values()))) <= 1
        voters = [each.name for each in status.witnesses if self._form.may_state(each.name, field)]
        asked = [
            at in stated or any(name in voters for name, _ in self._backers[key])
            for at, key in enumerate(self._keys)
        ]
        for path, values in leaves(field, stated):
            texts = [spelled(values[at]) if at in values else "" for at in voting]
            standing = "same" if len(set(texts)) <= 1 else "near" if near else "differs"
            if field in status.undecided and (standing != "same" or alike):
                standing = "undecided"
            rivals = [] if near else list(filter(None, texts))
            yield {
                "path": path,
                "standing": standing,
                "values": [
                    marked_value(values[at], rivals) if at in values else None for at in sides
                ],
                "tally": tally and parts(wording.tally(tally)),
                "voters": voters if field in self._form.voters else None,
                "asked": asked,
            }

    def _draft(self, won: Json) -> Json:
        """Where a stated claim starts: the form's `fields`, or else JSON `text` with gaps."""
        agreed = self._form.flat(self._status.claim) if self._status.claim else won
        if not self._form.closed:
            return {"text": _template(self._claims or [{}], agreed, "")}
        for name in self._form.specs.keys() - agreed.keys():
            stated = [claim[name] for claim in self._claims if name in claim]
            if len(set(map(spelled, stated))) == 1 and not self._status.claim:
                agreed = {**agreed, name: stated[0]}  # too few gave it, but no one differs
        return {
            "fields": [
                {
                    "name": name,
                    "type": spec.type,
                    "of": spec.of,
                    "required": spec.required,
                    "value": agreed.get(name),
                }
                for name, spec in self._form.specs.items()
            ]
        }


def _template(values: list[Any], agreed: Json, indent: str) -> str:
    """JSON with what all the values share, and a ? wherever they differ."""
    if not all(isinstance(value, dict) for value in values):
        texts = {json.dumps(value, ensure_ascii=False, sort_keys=True) for value in values}
        return texts.pop() if len(texts) == 1 else "?"
    inner, lines = f"{indent}  ", []
    for key in dict.fromkeys(key for value in values for key in value):
        stated = [agreed[key]] if key in agreed else [each[key] for each in values if key in each]
        whole = key in agreed or len(stated) == len(values)
        text = _template(stated, {}, inner) if whole else "?"
        lines.append(f"{inner}{json.dumps(key, ensure_ascii=False)}: {text}")
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}" if lines else "{}"


def _gist(rows: list[Json], at: int) -> list[str]:
    """A few of a claim's values, and always enough to tell it from every other claim."""
    told: dict[str, None] = {}
    like = set(range(len(rows[0]["values"]))) - {at}
    for row in rows:
        texts = ["".join(runs) if runs else "not stated" for runs in row["values"]]
        if not row["asked"][at]:
            continue
        unlike = sorted(other for other in like if texts[other] != texts[at])
        like.difference_update(unlike)
        rivals = [texts[other] for other in unlike]
        if (
            not rivals
            and len(told) < _RECALLED
            and (row["standing"] != "same" or sum(row["asked"]) == 1)
        ):
            rivals = [next((text for text in texts if text != texts[at]), "")]
        told |= dict.fromkeys(f"{row['path']}: {excerpt(texts[at], rival)}" for rival in rivals)
    return list(told)
