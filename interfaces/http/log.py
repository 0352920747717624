"""The log as anyone may see it: its key, checkpoint, hashes and proofs. Entries take an auditor."""

import asyncio
from typing import Any

from fastapi import APIRouter, Response

from cowitness.common.errors import NotFound
from cowitness.interfaces.http.service import Position, Reader, Served, Since, Wait, as_json
from cowitness.ledger.remote import messages
from cowitness.ledger.remote.lineage import in_lineage
from cowitness.storage import tiles

router = APIRouter(tags=["The log"])

_TEXT = "text/plain; charset=utf-8"
_BYTES = "application/octet-stream"


def _gives(media_type: str) -> dict[str, Any]:
    return {"response_class": Response, "responses": {200: {"content": {media_type: {}}}}}


@router.get("/ledger", response_model=messages.Identity)
def identity(service: Served, since: Since = 0) -> Response:
    """The ledger's verifier key, and the entries that tie it to every key it had before."""
    reading = service.backend.read([], None)
    lineage = [each for each in reading.registry_entries() if in_lineage(each.record)]
    proofs = service.prover.prove(reading.checkpoint, (e.index for e in lineage), [since])
    answer = messages.Identity(
        checkpoint=reading.checkpoint.decode(),
        consistency=proofs.consistency(since),
        key=str(reading.registry.ledger_keys[len(lineage) - 1]),
        lineage=proofs.proven(lineage),
    )
    return as_json(answer)


@router.get("/checkpoint", **_gives(_TEXT))
async def checkpoint(service: Served, after: Position = 0, wait: Wait = 0) -> Response:
    """The signed note over the whole log; with `wait`, once the log is larger than `after`."""
    if wait:
        await service.head.wait(after, wait)
    _, note = await asyncio.to_thread(service.backend.head)
    return Response(note, media_type=_TEXT)


@router.get("/cosigned")
def cosigned(service: Served) -> messages.Cosigned:
    """Checkpoints with cosigners' signatures, newest first."""
    return messages.Cosigned(checkpoints=[note.decode() for note in service.backend.cosigned()])


@router.get("/timestamps")
def timestamps(service: Served, start: Position = 0) -> messages.Timestamps:
    """Earlier checkpoints with another party's signed time, oldest first, a page at a time."""
    page, following = service.backend.timestamps(start)
    items = [messages.Timestamped(checkpoint=note, token=token) for note, token in page]
    return messages.Timestamps(items=items, next=following)


@router.get("/rollback")
def rollback(service: Served) -> messages.Standing:
    """The loss, if any, for which the ledger has stopped. Until it ends, reads are out of date."""
    if (known := service.backend.rollback()) is None:
        return messages.Standing(lost=None)
    tree = known.lost
    lost = messages.Lost(origin=tree.origin, size=tree.size, root=tree.root, found=known.size)
    return messages.Standing(lost=lost)


@router.get("/proofs/inclusion")
def inclusion(service: Served, index: Position, size: Position) -> messages.Proof:
    """The RFC 6962 proof that the tree of `size` holds entry `index`."""
    return messages.Proof(proof=b"".join(service.backend.prove_inclusion(index, size, None)))


@router.get("/proofs/consistency")
def consistency(service: Served, old: Position, new: Position) -> messages.Proof:
    """The RFC 6962 proof that the tree of size `new` extends that of size `old`."""
    return messages.Proof(proof=b"".join(service.backend.prove_consistency(old, new)))


@router.get("/tile/entries/{place:path}", **_gives(_BYTES))
def entry_tile(service: Served, reader: Reader, place: str) -> Response:
    """For auditors: a bundle of entries (c2sp.org/tlog-tiles)."""
    tile = _existing(f"tile/entries/{place}", service.head.size())
    start = tile.index * tiles.TILE_WIDTH
    bundle = service.backend.entries(start, start + tile.width, reader)
    return Response(tiles.pack_entries(bundle), media_type=_BYTES)


@router.get("/tile/{level:int}/{place:path}", **_gives(_BYTES))
def hash_tile(service: Served, level: int, place: str) -> Response:
    """A tile of hashes (c2sp.org/tlog-tiles)."""
    tile = _existing(f"tile/{level}/{place}", service.head.size())
    with service.backend.store.reading() as transaction:
        hashes = transaction.hashes(tiles.tile_nodes(tile))
    # Not immutable: a successor may fill the same place with other entries.
    return Response(b"".join(hashes), headers={"Cache-Control": "max-age=60"}, media_type=_BYTES)


def _existing(path: str, size: int) -> tiles.Tile:
    tile = tiles.Tile.parse(path)
    height, last = tiles.tile_nodes(tile)[-1]
    if (last + 1) << height > size:
        raise NotFound("missing-tile", f"The log, with {size} entries, has no {tile.path}.")
    return tile
