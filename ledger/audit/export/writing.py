"""Writes an export. It copies what the ledger holds, sound or not: checking is the audit's job."""

import shutil
from collections import OrderedDict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path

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
from cowitness.ledger.audit.replay.source import Blobs, Need, Progress, Source, needs, stretches
from cowitness.storage.merkle import leaf_hash, subtree_root
from cowitness.storage.tiles import TILE_WIDTH, Tile, pack_entries

_REMEMBERED_SALTS = 100_000

ReadStates = Callable[[list[str]], Mapping[str, SubjectState]]


def write_export(
    source: Source,
    folder: Path,
    read: ReadStates,
    disclosed: Collection[str] | None,
    progress: Progress | None,
) -> None:
    """`disclosed` holds the subjects whose content goes along, or is None for all of it."""
    with _empty_folder(folder):
        if disclosed is not None:
            _write(folder / REDACTED, b"Content was withheld from this export.\n")
        tiles, salts = _HashTiles(folder), _Salts(read)
        for stretch in stretches(0, source.size):
            raws, number = source.entries(stretch), stretch.start // TILE_WIDTH
            _write(folder / Tile(None, number, len(stretch)).path, pack_entries(raws))
            for raw in raws:
                tiles.add(leaf_hash(raw))
            if disclosed is None or disclosed:
                entries = [
                    entry
                    for entry in _readable(stretch, raws)
                    if disclosed is None or entry.record.content_subject() in disclosed
                ]
                wanted = salts.needs(entries)
                found = zip(wanted, source.content(stretch, wanted), strict=True)
                files = folder / CONTENT / str(number)
                if lines := [_content_line(files, need, blobs) for need, blobs in found if blobs]:
                    _write(files.with_suffix(".jsonl"), b"".join(map(bytes, lines)))
            if progress:
                progress(stretch.stop, source.size)
        tiles.finish()
        source.confirm_unchanged()
        for number, note in enumerate(source.cosigned):
            _write(folder / COSIGNED / str(number), note)
        _write_timestamps(source, folder / TIMESTAMPS)
        _write(folder / CHECKPOINT, source.checkpoint)


def _write_timestamps(source: Source, folder: Path) -> None:
    lines, number = (bytes(TimestampLine.of(each)) for each in source.timestamps()), 0
    while data := b"".join(islice(lines, TIMESTAMPS_PER_FILE)):
        _write(folder / f"{number}.jsonl", data)
        number += 1


class _HashTiles:
    """Writes each tile when it is full, so it holds at most one a level."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._rows: dict[int, list[bytes]] = {}
        self._written: dict[int, int] = {}

    def add(self, digest: bytes, level: int = 0) -> None:
        row = self._rows.setdefault(level, [])
        row.append(digest)
        if len(row) == TILE_WIDTH:
            self.add(subtree_root(row), level + 1)
            self._write(level)

    def finish(self) -> None:
        for level in list(self._rows):
            self._write(level)

    def _write(self, level: int) -> None:
        row, number = self._rows.pop(level), self._written.get(level, 0)
        _write(self._folder / Tile(level, number, len(row)).path, b"".join(row))
        self._written[level] = number + 1


class _Salts:
    """The digests of the salts met last. An older one is looked up in its subject's state."""

    def __init__(self, read: ReadStates) -> None:
        self._read = read
        self._known: OrderedDict[str, str | None] = OrderedDict()

    def needs(self, entries: Sequence[Entry[Record]]) -> list[Need]:
        known = self._known
        wanted = needs(entries, known.get)
        if unknown := list({need.subject for need in wanted if not need.salt}):
            known.update({subject: state.salt for subject, state in self._read(unknown).items()})
            wanted = needs(entries, known.get)
        known.update({need.subject: need.salt for need in wanted if need.subject != REGISTRY})
        while len(known) > _REMEMBERED_SALTS:
            known.popitem(last=False)
        return wanted


def _readable(stretch: range, raws: Sequence[bytes]) -> Iterator[Entry[Record]]:
    for index, raw in zip(stretch, raws, strict=True):
        with suppress(CowitnessError):
            # Only to learn which content to copy, so no signature needs checking.
            if (entry := Entry.parse(raw, verified=True)).index == index:
                yield entry


def _content_line(files: Path, need: Need, blobs: Blobs) -> ContentLine:
    salt = blobs.pop(need.salt, None)
    if salt is not None and len(salt) != SALT_BYTES:
        message = f"Entry {need.index}: What the ledger holds as its salt is not one."
        raise VerificationFailed("wrong-content", message, index=need.index)
    text = inline_text(need, blobs)
    apart = tuple(sorted(blobs.keys() - text.keys()))
    for digest in apart:
        _write(files / digest, blobs[digest])
    return ContentLine(index=need.index, salt=salt.hex() if salt else None, text=text, files=apart)


def _write(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)


@contextmanager
def _empty_folder(folder: Path) -> Iterator[None]:
    """After a failure it is as it was found, so no content is left lying about."""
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
