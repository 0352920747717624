"""Searches all of a ledger's content for some text, with no index."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, Literal

from cowitness.common.errors import Refused
from cowitness.common.text import fold, quoted
from cowitness.consensus.events.state import EVENTS
from cowitness.consensus.memory.lists import WRITTEN
from cowitness.consensus.records import content
from cowitness.consensus.records.base import REGISTRY, Record
from cowitness.consensus.records.entries import Entry
from cowitness.consensus.records.retention import RETENTION
from cowitness.consensus.subjects import SubjectState
from cowitness.ledger.reading.contents import fetch_blobs
from cowitness.ledger.results.contents import Contents
from cowitness.ledger.results.retention import Mention
from cowitness.ledger.session import Session

_IN_THE_LOG = ("event", "labels", "ref", "action", "name", "room")
_LISTS: Mapping[str, Literal["event", "memory"]] = {EVENTS: "event", WRITTEN: "memory"}


def mentions(session: Session, text: str, by: str | None) -> Iterator[Mention]:
    wanted = _plain(text)
    for list_name, kind in _LISTS.items():
        for page in session.pages(list_name, by):
            for state in page.states.values():
                if found := _mention(session, kind, state, wanted, by):
                    yield found
    for state in session.read([REGISTRY, RETENTION], by).states.values():
        if found := _mention(session, "registry", state, wanted, by):
            yield found


def registry_document(session: Session, entry: Entry[Record], by: str | None) -> dict[str, Any]:
    """A reason that is kept under a salt of its own. Empty if an export withholds it."""
    record = entry.record
    names = [(REGISTRY, name) for name in (record.own_salt() or "", *record.digests())]
    if not (blobs := session.backend.content(names, by or session.by)):
        return {}
    _, checked = content.check_digests(record, record.own_salt(), blobs)
    return content.read_document(record, checked[record.digests()[0]])


def _mention(
    session: Session,
    kind: Literal["event", "memory", "registry"],
    state: SubjectState,
    wanted: str,
    by: str | None,
) -> Mention | None:
    name = state.subject.partition(":")[2]
    if state.withheld or state.partial:
        raise Refused(
            "redacted", f"The content of {quoted(name)} is withheld, so it cannot be searched."
        )
    own = [
        e
        for e in state.entries.values()
        if e.record.content_subject() == state.subject and state.salt
    ]
    named = {(state.subject, d) for each in own for d in (state.salt or "", *each.record.digests())}
    blobs = {} if state.erased else fetch_blobs(session.backend, [state], named, by or session.by)
    contents, erasable, permanent = Contents(blobs), [], []
    for entry in own if not state.erased else ():
        files = (_text(contents.blob(state, digest)) for digest in entry.record.digests()[1:])
        if _has(contents.document(state, entry), wanted) or any(_has(f, wanted) for f in files):
            erasable.append(entry.index)
    for entry in list(state.entries.values()):
        record = entry.record
        logged = [*getattr(record, "fields", ()), *(getattr(record, f, None) for f in _IN_THE_LOG)]
        if record.content_subject() == REGISTRY and record.digests():
            logged.append(registry_document(session, entry, by))
        if _has(logged, wanted):
            permanent.append(entry.index)
    if not (erasable or permanent):
        return None
    return Mention(kind=kind, id=name, entries=sorted({*erasable, *permanent}), permanent=permanent)


def _has(value: object, wanted: str) -> bool:
    if isinstance(value, Mapping):
        return _has([*value, *value.values()], wanted)
    if isinstance(value, list):
        return any(_has(each, wanted) for each in value)
    return value is not None and wanted in _plain(value if isinstance(value, str) else str(value))


def _text(data: bytes) -> str:
    return data.decode(json.detect_encoding(data), errors="replace")


def _plain(text: str) -> str:
    return " ".join(fold(text).split())
