"""Reads an export's folder for an audit. `specs/export.md` describes the files."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from io import BytesIO
from itertools import islice
from pathlib import Path
from typing import Annotated

from pydantic import Field

from cowitness.common.errors import NotFound, VerificationFailed
from cowitness.common.text import quoted
from cowitness.consensus.format import limits
from cowitness.consensus.format.digests import salt_digest
from cowitness.consensus.records.content import too_large
from cowitness.ledger.audit.export.files import (
    Line,
    blaming,
    digests_below,
    list_folder,
    parse_line,
    read_file,
    read_tile,
)
from cowitness.ledger.audit.replay.source import Blobs, ContentRef, LogSource, size_of
from cowitness.signing.checkpoints import Checkpoint
from cowitness.signing.notes import MAX_NOTE_BYTES
from cowitness.signing.syntax import HASH_BYTES, parse_base64
from cowitness.storage.merkle import leaf_hash
from cowitness.storage.tiles import (
    TILE_HEIGHT,
    TILE_WIDTH,
    Tile,
    tile_nodes,
    tiles_at,
    unpack_entries,
)
from cowitness.storage.timestamps import Timestamp
from cowitness.storage.transaction import Transaction

CHECKPOINT, REDACTED, COSIGNED, CONTENT = "checkpoint", "redacted", "cosigned", "content"
TIMESTAMPS, TIMESTAMPS_PER_FILE = "timestamps", 256
INLINE_BYTES = 16 * 1024
MOST_COSIGNED = 256

_LINE_BYTES = 128 * 1024
_CONTENT_NAME = re.compile(r"(0|[1-9][0-9]{0,14})(\.jsonl)?")

Hex = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]


class ContentLine(Line):
    """One entry's content, by digest: `text` in place, and `files` beside it."""

    index: int
    salt: Hex | None = None
    text: dict[Hex, str] = Field(default_factory=dict)
    files: tuple[Hex, ...] = ()


class TimestampLine(Line):
    """A checkpoint with its cosignatures, and any RFC 3161 token on it in base64."""

    note: str
    token: str = ""


def inline_text(ref: ContentRef, blobs: Blobs) -> dict[str, str]:
    """Returns an entry's document if it is short text. Evidence files never go in place."""
    for digest in ref.digests[:1]:
        if digest in blobs and len(blobs[digest]) <= INLINE_BYTES:
            with suppress(UnicodeDecodeError):
                return {digest: blobs[digest].decode()}
    return {}


class Export(LogSource):
    """The log and the content in an export's folder, none of it checked yet."""

    scope = "export"

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        note = read_file(folder, CHECKPOINT, MAX_NOTE_BYTES)
        if note is None and next(list_folder(folder, "tile"), None) is None:
            raise NotFound(
                "no-export",
                f"{quoted(folder, 200)} holds no export.",
                hint="An export is the folder with the file 'checkpoint'. "
                "To audit a ledger's own folder, name it with --ledger.",
            )
        if note is None:
            raise VerificationFailed(
                "bad-export", "The export has no checkpoint.", "Ask for a complete export."
            )
        with blaming(CHECKPOINT):
            self.size, self.checkpoint = Checkpoint.peek(note).size, note
        self.redacted = read_file(folder, REDACTED, INLINE_BYTES) is not None
        self.cosigned = self._read_cosigned()
        self._bundle_lines = lru_cache(maxsize=4)(self._read_lines)

    def entries(self, stretch: range) -> list[bytes]:
        number, skip = divmod(stretch.start, TILE_WIDTH)
        bundle = Tile(None, number, skip + len(stretch))
        return unpack_entries(read_tile(self._folder, bundle), bundle.width)[skip:]

    def content(self, stretch: range, refs: Sequence[ContentRef]) -> Iterator[Blobs]:
        number = stretch.start // TILE_WIDTH
        name, lines = f"{CONTENT}/{number}", self._bundle_lines(number)
        in_files = {digest for line in lines.values() for digest in line.files}
        for stray in (each for each in list_folder(self._folder, name) if each not in in_files):
            raise _stray(f"{name}/{stray}")
        for index in sorted(lines.keys() - {ref.index for ref in refs}):
            if index in stretch:
                raise _stray(f"{name}.jsonl", index)
        return map(self.document, refs)

    def document(self, ref: ContentRef) -> Blobs:
        """Reads all of an entry's content, evidence files included, and refuses any other."""
        number = ref.index // TILE_WIDTH
        name, line = f"{CONTENT}/{number}", self._bundle_lines(number).get(ref.index)
        if line is None:
            return {}
        blobs, files = {digest: text.encode() for digest, text in line.text.items()}, line.files
        if len({*blobs, *files}.intersection(ref.digests)) != len(blobs) + len(files):
            raise _stray(f"{name}.jsonl", ref.index)
        for digest in files:
            data = read_file(self._folder, f"{name}/{digest}", limits.CONTENT_BYTES)
            if data is not None:
                blobs[digest] = data
            if size_of(blobs) > limits.CONTENT_BYTES:
                raise too_large("A statement's content", limits.CONTENT_BYTES)
        if salt := line.salt:
            blobs[ref.salt] = bytes.fromhex(salt)
        return blobs

    def timestamps(self) -> Iterator[Timestamp]:
        for file in sorted(list_folder(self._folder, TIMESTAMPS)):
            if not re.fullmatch(r"[0-9]+\.jsonl", file):
                message = f"{TIMESTAMPS} may hold only numbered files, not {quoted(file)}."
                raise VerificationFailed("bad-export", message)
            name = f"{TIMESTAMPS}/{file}"
            data = read_file(self._folder, name, TIMESTAMPS_PER_FILE * _LINE_BYTES) or b""
            for number, line in enumerate(BytesIO(data), 1):
                with blaming(f"{name}, line {number}"):
                    read = parse_line(TimestampLine, line, "bad-export")
                    token = read.token and parse_base64(read.token, "bad-export", "The token")
                yield Timestamp(read.note.encode(), token or b"")

    def blob(self, index: int, digest: str) -> bytes | None:
        """Returns a salt, document or file that came with an entry, unchecked."""
        number = index // TILE_WIDTH
        line = self._bundle_lines(number).get(index, ContentLine(index=index))
        if digest in line.text:
            return line.text[digest].encode()
        if digest in line.files:
            return read_file(self._folder, f"{CONTENT}/{number}/{digest}", limits.CONTENT_BYTES)
        salt = bytes.fromhex(line.salt or "")
        return salt if salt_digest(salt) == digest else None

    def digest(self) -> str:
        """Returns a digest of everything that an audit reads."""
        whole = hashlib.sha256(ascii((self.checkpoint, self.redacted, self.cosigned)).encode())
        for name in ("tile", CONTENT, TIMESTAMPS):
            for file in digests_below(self._folder, name, limits.CONTENT_BYTES):
                whole.update(ascii(file).encode())
        return whole.hexdigest()

    def check_rest(self, start: int, log: Transaction) -> None:
        """Checks the hash tiles from entry `start` on, and that no content lies past the end."""
        for tile in tiles_at(self.size):
            if tile.level is None or (tile.index + 1) << TILE_HEIGHT * (tile.level + 1) <= start:
                continue
            found, nodes = read_tile(self._folder, tile), tile_nodes(tile)
            if tile.level:
                expected = log.hashes(nodes)
            else:
                expected = list(map(leaf_hash, log.entries(nodes[0][1], nodes[-1][1] + 1)))
            if found != b"".join(expected):
                at = next(i for i, h in enumerate(expected) if h != found[i * HASH_BYTES :][:32])
                raise VerificationFailed(
                    "bad-tile",
                    f"{tile.path}: Hash {at} is not what the entries give.",
                    index=nodes[at][1] << nodes[at][0],
                )
        for name in list_folder(self._folder, CONTENT):
            match = _CONTENT_NAME.fullmatch(name)
            if match is None or int(match[1]) * TILE_WIDTH >= self.size:
                raise _stray(f"{CONTENT}/{name}")

    def _read_cosigned(self) -> list[bytes]:
        names = sorted(islice(list_folder(self._folder, COSIGNED), MOST_COSIGNED + 1))
        if len(names) > MOST_COSIGNED or not all(name.isdecimal() for name in names):
            raise VerificationFailed(
                "bad-export", f"{COSIGNED} may hold only {MOST_COSIGNED} numbered checkpoints."
            )
        return [read_file(self._folder, f"{COSIGNED}/{n}", MAX_NOTE_BYTES) or b"" for n in names]

    def _read_lines(self, number: int) -> dict[int, ContentLine]:
        """Returns by index the lines of content that go with one bundle of entries."""
        name, least = f"{CONTENT}/{number}.jsonl", number * TILE_WIDTH
        data = read_file(self._folder, name, TILE_WIDTH * _LINE_BYTES) or b""
        lines: dict[int, ContentLine] = {}
        file, stop = BytesIO(data), min(least + TILE_WIDTH, self.size)
        with blaming(lambda: f"{name}, line {len(lines) + 1}"):
            while text := file.readline(_LINE_BYTES):
                line = parse_line(ContentLine, text, "bad-export")
                if not least <= (index := line.index) < stop:
                    raise _stray(f"{name}, line {len(lines) + 1}")
                lines[index], least = line, index + 1
        return lines


def _stray(place: str, index: int | None = None) -> VerificationFailed:
    if index is None:
        return VerificationFailed("stray-content", f"No entry names {quoted(place, 200)}.")
    message = f"Entry {index}: {place} holds content for it that it does not name."
    return VerificationFailed("stray-content", message, index=index)
