"""Private keys on disk, apart from any ledger: `<folder>/<name>/<start of the public key>.pem`.

Keys that were put there by other means, such as a mounted secret, may have any file name. They
are looked for in the name's folder or, if it has none, in the keyring's own.
"""

import hashlib
import os
import re
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import lru_cache
from pathlib import Path
from urllib.parse import quote

from cowitness.common.disk import sync, sync_path
from cowitness.common.errors import CowitnessError, InvalidInput, NotFound, Refused, Unavailable
from cowitness.common.text import fold, quoted
from cowitness.signing.keyfiles import (
    MAX_KEY_FILE_BYTES,
    parse_private_key,
    private_key_pem,
    read_key_file,
    read_private_key,
)
from cowitness.signing.keys import PrivateKey, PublicKey

_MAX_FOLDER_NAME = 128
_KEY_FILE = re.compile(r"[0-9a-f]{16}\.pem")
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)")


class Keyring:
    """A folder of private keys. A name keeps all its keys, and each is synced as it is added.

    With a passphrase, by default from COWITNESS_PASSPHRASE, new keys are stored encrypted.
    """

    def __init__(self, folder: Path, passphrase: str | None = None) -> None:
        self.folder = Path(folder)
        if passphrase is None:
            passphrase = os.environ.get("COWITNESS_PASSPHRASE")
        self._passphrase = passphrase or None
        self._cache: dict[tuple[str, str], PrivateKey] = {}
        self._parsed: dict[bytes, PrivateKey] = {}  # by a file's bytes, since decrypting is slow

    def get(self, name: str, public: PublicKey) -> PrivateKey:
        place = _place(name, public)
        if self._holds(place):
            key: PrivateKey | None = self._load(place)
        else:
            key = next((key for _, key in self._placed(name, public)), None)
        if key is None or key.public != public:
            raise NotFound(
                "no-private-key",
                f"The keyring at {self.folder} has no private key {public} for {quoted(name)}.",
                hint="Name its keyring with --keys or COWITNESS_KEYS, or its signer with --signer.",
            )
        return key

    def has(self, name: str, public: PublicKey) -> bool:
        """Whether the key's file is there. One that this class stored needs no passphrase."""
        place = _place(name, public)
        if place in self._cache:
            return self._cache[place].public == public
        return self.file_of(name, public) is not None

    def file_of(self, name: str, public: PublicKey) -> Path | None:
        if self._holds(place := _place(name, public)):
            return self.folder.joinpath(*place)
        with suppress(InvalidInput, Refused):
            return next((path for path, _ in self._placed(name, public)), None)
        return None

    def newest(self, name: str) -> PrivateKey | None:
        """The key added last to the name's folder, going by the files' modification times."""
        if places := self._places(name):
            return self._load(places[-1])
        return [None, *(key for _, key in self._placed(name, loose=False))][-1]

    def all(self, name: str) -> list[PrivateKey]:
        """Every key that may be this name's. A loose file never counts as the ledger's key."""
        stored, placed = list(map(self._load, self._places(name))), []
        with suppress(InvalidInput, Refused) if stored else nullcontext():
            placed = [key for _, key in self._placed(name, loose=name != "ledger")]
        return placed + stored

    def _holds(self, place: tuple[str, str]) -> bool:
        if place in self._cache:
            return True
        with self._disk():
            return self.folder.joinpath(*place).is_file()

    def _placed(
        self, name: str, public: PublicKey | None = None, *, loose: bool = True
    ) -> Iterator[tuple[Path, PrivateKey]]:
        """Keys under other file names, oldest first. If none will do, raises any file's fault.

        With `loose`, a name that has no folder may use the files in the keyring's own.
        """
        own = self.folder / _folder_name(name)
        with self._disk():
            paths = (
                _other_files(self.folder)
                if loose and not own.is_dir()
                else _other_files(own, own=True)
            )
        found, faults = False, []
        for path in paths:
            try:
                data = read_key_file(path)
                if b"PRIVATE KEY-----" not in data.replace(b"\0", b""):  # it may be UTF-16
                    continue
                self._check_mode(path)
                if data not in self._parsed:
                    self._parsed[data] = parse_private_key(data, self._passphrase, str(path))[0]
            except CowitnessError as error:
                faults.append(error)
                continue
            if public in (None, self._parsed[data].public):
                found = True
                yield path, self._parsed[data]
        if faults and not found:
            raise faults[0]

    def _places(self, name: str) -> list[tuple[str, str]]:
        folder = _folder_name(name)
        with self._disk():
            return [(folder, file) for _, file in sorted(_dated_files(self.folder / folder))]

    def create(self, name: str) -> PrivateKey:
        key = PrivateKey.generate()
        self.add(name, key)
        return key

    def add(self, name: str, key: PrivateKey) -> None:
        self._store(name, key, self._passphrase)

    def add_file(self, name: str, path: Path | str, passphrase: str | None = None) -> PrivateKey:
        """Copies in a key of the user's own.

        An encrypted key stays encrypted: under the keyring's passphrase, or else under its own.
        """
        passphrase = passphrase or self._passphrase
        key, encrypted = parse_private_key(read_key_file(path), passphrase, str(path))
        self._store(name, key, self._passphrase or (passphrase if encrypted else None))
        return key

    def _load(self, place: tuple[str, str]) -> PrivateKey:
        if place not in self._cache:
            path = self.folder.joinpath(*place)
            self._check_mode(path)
            key = read_private_key(path, self._passphrase)
            if _file_name(key.public) != path.name:
                raise InvalidInput("bad-key", f"{path} holds another key than its name says.")
            self._cache[place] = key
        return self._cache[place]

    def _check_mode(self, path: Path) -> None:
        """Refuses a key that others can reach. Its group may read a read-only, mounted secret."""
        with self._disk():
            status = path.stat()
        mode = status.st_mode & 0o777
        if mode & (0o077 if mode & 0o200 and status.st_uid == os.geteuid() else 0o037):
            raise Refused(
                "exposed-key",
                f"Other users have access to the private key {path} (mode {mode:04o}).",
                hint="Set its mode to 600, or a mounted secret's defaultMode to 0440. Replace the "
                "key if anyone may have read it.",
            )

    def _store(self, name: str, key: PrivateKey, passphrase: str | None) -> None:
        place = _place(name, key.public)
        path = self.folder.joinpath(*place)
        pem = private_key_pem(key, passphrase)
        with self._disk():
            _make_folder(path.parent)
            if not (self.folder / ".gitignore").exists():
                _write(self.folder / ".gitignore", b"*\n", time.time_ns())
            if not passphrase and path.exists() and b"ENCRYPTED" in (held := read_key_file(path)):
                pem = held  # adding a key again never strips its encryption
            # The file system's clock is too coarse to order keys added in quick succession.
            latest = max(_dated_files(path.parent), default=(0, ""))[0]
            _write(path, pem, max(time.time_ns(), latest + 1000))
        self._cache[place] = key

    @contextmanager
    def _disk(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise Unavailable(
                "keyring-unavailable", f"Cannot use the keyring at {self.folder}: {error.strerror}."
            ) from error


def _place(name: str, public: PublicKey) -> tuple[str, str]:
    return _folder_name(name), _file_name(public)


def _file_name(public: PublicKey) -> str:
    return f"{public.raw[:8].hex()}.pem"


@lru_cache(maxsize=1024)  # every signature asks
def _folder_name(name: str) -> str:
    """One harmless path component for each name, whatever its case or Unicode form."""
    if not name:
        raise InvalidInput("bad-name", "A key's owner needs a name.")
    text = re.sub(r"^\.|\.$", "%2E", quote(fold(name), safe="", errors="surrogatepass"))
    if _WINDOWS_DEVICE.match(text):
        text = f"%{ord(text[0]):02X}{text[1:]}"
    if len(text) > _MAX_FOLDER_NAME:
        # `quote` leaves no '+', so a shortened name cannot meet a whole one.
        return f"{text[:60]}+{hashlib.sha256(text.encode()).hexdigest()}"
    return text


def _dated_files(folder: Path) -> list[tuple[int, str]]:
    paths = folder.iterdir() if folder.is_dir() else ()
    return [
        (path.stat().st_mtime_ns, path.name) for path in paths if _KEY_FILE.fullmatch(path.name)
    ]


def _other_files(folder: Path, *, own: bool = False) -> list[Path]:
    """Possible key files, oldest first. Dot files are drafts, or links that Kubernetes keeps."""
    if not folder.is_dir():
        return []
    with os.scandir(folder) as entries:
        dated = [
            (each.stat().st_mtime_ns, Path(each))
            for each in entries
            if each.is_file() and each.name[0] != "." and each.stat().st_size <= MAX_KEY_FILE_BYTES
        ]
    return [path for _, path in sorted(dated) if not (own and _KEY_FILE.fullmatch(path.name))]


def _make_folder(folder: Path) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
        sync_path(folder.parent)


def _write(path: Path, data: bytes, modified_ns: int) -> None:
    """Writes a file atomically, with mode 0600 from the first byte."""
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=".new-")
    draft = Path(name)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.utime(draft, ns=(modified_ns, modified_ns))
            sync(descriptor)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    sync_path(path.parent)
