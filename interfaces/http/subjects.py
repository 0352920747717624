"""Routes that give signed entries with proofs, for clients that recompute every verdict."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import ValidationError

from cowitness.common.errors import InvalidInput
from cowitness.consensus.records.base import REGISTRY
from cowitness.interfaces.http.service import (
    EventId,
    Position,
    Reader,
    Served,
    Service,
    Since,
    as_json,
)
from cowitness.ledger.backend import Reading
from cowitness.ledger.remote import messages
from cowitness.ledger.session import PAGE, subject_of

router = APIRouter(tags=["Read and check"])


@router.post("/files/read", response_model=messages.Files)
def read_files(
    service: Served,
    reader: Reader,
    wanted: messages.FilesWanted,
    since: Since = 0,
    registry_from: Position = 0,
) -> Response:
    """Each subject's entries. A subject that you may not see is empty, like one that is absent."""
    reading = service.backend.read(wanted.subjects, reader)
    return _states_answer(service, reading, since, registry_from)


@router.get("/files", response_model=messages.Files)
def list_files(
    service: Served,
    reader: Reader,
    list_name: Annotated[str, Query(alias="list", max_length=1000, examples=["events", "halted"])],
    start: Position = 0,
    limit: Annotated[int, Query(ge=1, le=messages.SUBJECTS)] = PAGE,
    since: Since = 0,
    registry_from: Position = 0,
    search: Annotated[
        str | None, Query(description='For events, JSON such as {"where": {"prefix": "a"}}.')
    ] = None,
) -> Response:
    """A page of the subjects on a list that you may see. `next` is the following page's `start`."""
    try:
        wanted = (
            messages.SearchWanted.model_validate_json(search).search(reader) if search else None
        )
    except ValidationError as error:
        raise InvalidInput("bad-filter", f"`search`: {error.errors()[0]['msg']}.") from None
    reading, following = service.backend.listed(list_name, start, limit, reader, wanted)
    return _states_answer(service, reading, since, registry_from, following)


@router.post("/content/read", response_model=messages.Blobs)
def read_content(service: Served, reader: Reader, asked: messages.ContentWanted) -> Response:
    """Salts, documents and evidence by digest. What is absent or not yours is left out."""
    found = service.backend.content(asked.wanted, reader, messages.CONTENT_BYTES, first=asked.first)
    return as_json(messages.Blobs(content=found))


@router.get("/briefs")
def briefs(service: Served, reader: Reader) -> messages.Briefed:
    """The events whose brief you may answer as a verifier, and have not."""
    return messages.Briefed(events=service.backend.briefed(reader, recorded_only=True))


@router.get("/brief", response_model=messages.ShownBrief)
def brief(service: Served, reader: Reader, event: EventId, since: Since = 0) -> Response:
    """The claims and evidence that a verifier is to judge, without names or counts."""
    stored = service.backend.brief(subject_of(event).partition(":")[2], reader, recorded_only=True)
    head = service.backend.read([], reader)
    proofs = service.prover.prove(head.checkpoint, [stored.entry.index], [since])
    answer = messages.ShownBrief(
        checkpoint=head.checkpoint.decode(),
        consistency=proofs.consistency(since),
        brief=proofs.proven([stored.entry])[0],
        exhibits=list(stored.exhibits),
        content=dict(stored.content),
    )
    return as_json(answer)


@router.get("/entries", response_model=messages.Stretch)
def entries(
    service: Served, reader: Reader, start: Position, stop: Position, since: Since = 0
) -> Response:
    """For auditors: the entries from `start` up to, but not including, `stop`."""
    if not 0 < stop - start <= messages.ENTRIES:
        raise InvalidInput("bad-range", f"Ask for 1 to {messages.ENTRIES} entries at a time.")
    stretch = service.backend.entries(start, stop, reader)
    head = service.backend.read([], reader)
    proofs = service.prover.prove(head.checkpoint, [stop - 1], [since])
    answer = messages.Stretch(
        checkpoint=head.checkpoint.decode(),
        consistency=proofs.consistency(since),
        entries=stretch,
        proof=proofs.inclusion(stop - 1),
    )
    return as_json(answer)


def _states_answer(
    service: Service, reading: Reading, since: int, registry_from: int, following: int | None = None
) -> Response:
    """For every route whose answer `RemoteBackend.read_states` is to check."""
    news = reading.registry_from(registry_from)
    shown = {
        subject: [] if subject == REGISTRY else list(state.entries.values())
        for subject, state in reading.states.items()
    }
    indexes = (entry.index for some in (news, *shown.values()) for entry in some)
    proofs = service.prover.prove(reading.checkpoint, indexes, [since])
    answer = messages.Files(
        checkpoint=reading.checkpoint.decode(),
        consistency=proofs.consistency(since),
        registry=proofs.proven(news),
        files=[
            messages.ShownFile(
                subject=subject,
                partial=reading.states[subject].partial,
                entries=proofs.proven(some),
            )
            for subject, some in shown.items()
        ],
        next=following,
        time=reading.time,
    )
    return as_json(answer)
