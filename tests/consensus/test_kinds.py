from inspect import isabstract

from cowitness.consensus import admin
from cowitness.consensus.events.kinds.base import RULES
from cowitness.consensus.records.base import Record
from cowitness.consensus.records.events import EventRecord
from cowitness.consensus.records.kinds import KINDS


def test_every_record_of_an_event_is_admitted_applied_and_explained():
    kinds = {kind for kind in KINDS.values() if issubclass(kind, EventRecord)}
    assert kinds - RULES.keys() == set()
    assert [RULES[kind] for kind in kinds if isabstract(RULES[kind])] == []


def test_every_record_of_the_registry_is_admitted_and_applied():
    assert {kind for kind in KINDS.values() if kind.subjects is Record.subjects} == set(admin.RULES)
    assert not any(map(isabstract, admin.RULES.values()))
