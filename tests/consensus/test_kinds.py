from inspect import isabstract

from cowitness.consensus.events.kinds.base import RULES
from cowitness.consensus.records.events import EventRecord
from cowitness.consensus.records.kinds import KINDS


def test_every_record_of_an_event_is_admitted_applied_and_explained():
    kinds = {kind for kind in KINDS.values() if issubclass(kind, EventRecord)}
    assert kinds - RULES.keys() == set()
    assert [RULES[kind] for kind in kinds if isabstract(RULES[kind])] == []
