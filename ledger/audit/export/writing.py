"""Writes an export. It copies what the ledger holds, sound or not: checking is the audit's job."""

import shutil
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path

from cachetools import LRUCache

from cowitness.common.errors import CowitnessError, InvalidInput, Refused, VerificationFailed
from cowitness.common.text import quoted
from cowitness.consensus.format.digests import SALT_BYTES
from cowitness.consensus.records.base import REGISTRY, Record
from cowitness.consensus.records.entries import Entry
from cowitness.consensus.subjects import SubjectState
from cowitness.ledger.audit.export.reading import (
    CHECKPOINT,
    CONTENT,
    COSIGNED,
    REDACTED,
    TIMESTAMPS,
    TIMESTAMPS_PER_FILE,
    ContentLine,
    TimestampLine,
    inline_text,
)
from cowitness.ledger.audit.findings import Progress
from cowitness.ledger.audit.replay.set_aside import look_ahead
from cowitness.ledger.audit.replay.source import (
    Blobs,
    ContentRef,
    LogSource,
    content_refs,
    stretches,
)
from cowitness.signing.syntax import to_base64
from cowitness.storage.merkle import leaf_hash, subtree_root
from cowitness.storage.tiles import TILE_WIDTH, Tile, pack_entries

_REMEMBERED_SALTS = 100_000

ReadStates = Callable[[list[str]], Mapping[str, SubjectState]]


def write_export(
    source: LogSource,
    folder: Path,
    read: ReadStates,
    disclosed: Collection[str] | None,
    progress: Progress | None,
) -> None:
    """`disclosed` holds the subjects whose content goes along, or is None for all of it."""
    with _empty_folder(folder):
        if disclosed is not None:
            _write(folder / REDACTED, b"Content was withheld from this export.\n")
        salts, roots, set_aside = _Salts(read), [], look_ahead(source, 0)
        for stretch in stretches(0, source.size):
            raws, number = source.entries(stretch), stretch.start // TILE_WIDTH
            _write(folder / Tile(None, number, len(stretch)).path, pack_entries(raws))
            roots += _write_tiles(folder, 0, number, list(map(leaf_hash, raws)))
            if disclosed is None or disclosed:
                readable = _readable(stretch, raws, disclosed)
                refs = salts.content_refs(e for e in readable if e.index not in set_aside)
                found = zip(refs, source.content(stretch, refs), strict=True)
                files = folder / CONTENT / str(number)
                if lines := [_content_line(files, ref, blobs) for ref, blobs in found if blobs]:
                    _write(files.with_suffix(".jsonl"), b"".join(map(bytes, lines)))
            if progress:
                progress(stretch.stop, source.size)
        level = 1
        while roots := _write_tiles(folder, level, 0, roots):
            level += 1
        source.confirm_unchanged()
        for number, note in enumerate(source.cosigned):
            _write(folder / COSIGNED / str(number), note)
        _write_timestamps(source, folder / TIMESTAMPS)
        _write(folder / CHECKPOINT, source.checkpoint)


def _write_timestamps(source: LogSource, folder: Path) -> None:
    lines = (
        bytes(TimestampLine(note=each.note.decode(errors="replace"), token=to_base64(each.token)))
        for each in source.timestamps()
    )
    number = 0
    while data := b"".join(islice(lines, TIMESTAMPS_PER_FILE)):
        _write(folder / f"{number}.jsonl", data)
        number += 1


def _write_tiles(folder: Path, level: int, first: int, hashes: list[bytes]) -> list[bytes]:
    """Writes hashes as tiles, numbered from `first`, and returns the roots of the full ones."""
    rows = [hashes[at : at + TILE_WIDTH] for at in range(0, len(hashes), TILE_WIDTH)]
    for number, row in enumerate(rows, first):
        _write(folder / Tile(level, number, len(row)).path, b"".join(row))
    return [subtree_root(row) for row in rows if len(row) == TILE_WIDTH]


class _Salts:
    """Caches the digests of recent subjects' salts. An older one is read from its subject."""

    def __init__(self, read: ReadStates) -> None:
        self._read = read
        self._known: LRUCache[str, str] = LRUCache(_REMEMBERED_SALTS)

    def content_refs(self, entries: Iterable[Entry[Record]]) -> list[ContentRef]:
        refs = list(content_refs(entries, self._known.get).values())
        unknown = {ref.subject for ref in refs if not ref.salt}
        states = self._read(list(unknown)) if unknown else {}
        for ref in refs:
            if not ref.salt and ref.subject in states:
                ref.salt = states[ref.subject].salt or ""
            if ref.subject != REGISTRY:
                self._known[ref.subject] = ref.salt
        return refs


def _readable(
    stretch: range, raws: Sequence[bytes], disclosed: Collection[str] | None
) -> Iterator[Entry[Record]]:
    """Yields the entries whose content is to be copied. For that, no signature needs checking."""
    for index, raw in zip(stretch, raws, strict=True):
        with suppress(CowitnessError):
            entry = Entry.parse(raw, verified=True)
            shown = disclosed is None or entry.record.content_subject() in disclosed
            if shown and entry.index == index:
                yield entry


def _content_line(files: Path, ref: ContentRef, blobs: Blobs) -> ContentLine:
    salt = blobs.pop(ref.salt, None)
    if salt is not None and len(salt) != SALT_BYTES:
        message = f"Entry {ref.index}: What the ledger holds as its salt is not one."
        raise VerificationFailed("wrong-content", message, index=ref.index)
    text = inline_text(ref, blobs)
    apart = tuple(sorted(blobs.keys() - text.keys()))
    for digest in apart:
        _write(files / digest, blobs[digest])
    return ContentLine(index=ref.index, salt=salt.hex() if salt else None, text=text, files=apart)


def _write(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)


@contextmanager
def _empty_folder(folder: Path) -> Iterator[None]:
    """Makes the folder. After a failure it is left as it was found, with no content in it."""
    existed = folder.exists()
    if existed and (not folder.is_dir() or any(folder.iterdir())):
        raise Refused(
            "not-empty", f"{quoted(folder, 200)} is not an empty folder.", "Name a new one."
        )
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        message = f"Cannot make {quoted(folder, 200)}: {error.strerror}."
        raise InvalidInput("bad-folder", message) from None
    try:
        yield
    except BaseException:
        for name in (CHECKPOINT, REDACTED):
            (folder / name).unlink(missing_ok=True)
        for name in ("tile", CONTENT, COSIGNED, TIMESTAMPS):
            shutil.rmtree(folder / name, ignore_errors=True)
        if not existed:
            with suppress(OSError):
                folder.rmdir()
        raise
