"""Opens and migrates a ledger's database, SQLite or PostgreSQL, and starts transactions."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType
from weakref import WeakSet

from sqlalchemy import Connection, Engine, inspect
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from cowitness.common.disk import sync_if_readable
from cowitness.common.errors import InvalidInput, NotFound, Refused, Unavailable, missing_extra
from cowitness.common.places import DATABASE_FILE, is_postgres
from cowitness.common.text import printable, quoted
from cowitness.storage.engines import LOCK_WAIT_SECONDS, WAL_BYTES, sqlite_engine
from cowitness.storage.schema import REVISION, event_index_head, head, metadata
from cowitness.storage.transaction import Transaction

_MIGRATION_LOCK = 0x636F_7769_746E
_WAL_LOOK_SECONDS = 0.02  # after each stat, Linux dates the next write anew, which slows its sync

_REVISION = "SELECT version_num FROM cowitness_version"
_OLDER_REVISIONS = ("0001", "0002")
_DENIED = ("42501", "25006")  # PostgreSQL's insufficient_privilege and read_only_sql_transaction
_DAMAGED = ("SQLITE_CORRUPT", "SQLITE_NOTADB", "XX001", "XX002")  # the last two are PostgreSQL's

_READ_ONLY_HINT = (
    "Even to read a ledger in use, SQLite writes in its folder. "
    "Ask its owner for a backup or an export, which can be read anywhere."
)

_on_sqlite: WeakSet[Store] = WeakSet()


def _close_idle_connections() -> None:
    """Runs before a fork, so that the child inherits no SQLite connection.

    With one, it would believe that it holds its parent's locks, on new connections too. Its commits
    would then be lost when the parent closes the database.
    """
    for store in list(_on_sqlite):
        store.close()


os.register_at_fork(before=_close_idle_connections)


class Store:
    """A ledger's database. It knows tables and transactions, and none of the rules."""

    def __init__(self, engine: Engine, path: Path | None, name: str) -> None:
        self._engine = engine
        self._process = os.getpid()
        self._in_use = path is None
        self._outdated = False  # whether the file was left at an older revision when it was opened
        self._next_look = 0.0
        self._spare: list[Connection] = []
        if path:
            _on_sqlite.add(self)
        self.path = path
        """The database's file, on SQLite."""
        self.name = name
        """Where it is, without any password."""

    @classmethod
    def open(cls, location: str, *, create: bool = False, durable: bool = True) -> Store:
        """`location` is a folder, or what psql takes. Only scratch copies are not `durable`."""
        if is_postgres(location):
            engine, name = _postgres().postgres_engine(location)
            store = cls(engine, None, name)
        elif "://" in location:
            raise InvalidInput(
                "bad-location",
                f"A ledger cannot be at a {quoted(location.partition('://')[0])} URL.",
                hint="Name a folder, a postgresql:// URL or a server's http(s):// URL.",
            )
        else:
            path = Path(location) / DATABASE_FILE
            store = cls(sqlite_engine(path, durable=durable), path, str(path.parent))
        try:
            store._prepare(create)
        except BaseException:
            store.close()
            raise
        return store

    @classmethod
    def scratch(cls, folder: Path) -> Store:
        """An empty store for one process to throw away: no migration, triggers, syncs or WAL."""
        path = folder / DATABASE_FILE
        path.touch(mode=0o600, exist_ok=False)
        store = cls(sqlite_engine(path, durable=False), path, str(folder))
        with store.writing() as transaction:
            metadata.create_all(transaction.connection, checkfirst=False)
            transaction.insert(head, [(1, 0, b"", False, 0)])
            transaction.insert(event_index_head, [(1, 0)])
        return store

    def close(self) -> None:
        with suppress(IndexError):
            while True:
                self._spare.pop().close()
        self._engine.dispose()

    @contextmanager
    def reading(self, *, snapshot: bool = False) -> Iterator[Transaction]:
        """A read. The log only grows, so most need no `snapshot`: they stop at the head's size."""
        with self._connect() as connection:
            if self._outdated:
                _begin_reading_outdated(connection)
            elif snapshot and self.path:
                connection.exec_driver_sql("BEGIN")
            elif snapshot:
                _postgres().begin_snapshot(connection)
            yield Transaction(connection, locks_head=False)

    @contextmanager
    def writing(self, *, bulk: bool = False) -> Iterator[Transaction]:
        """One writer at a time, from `head()` on. It is durable once the block has ended.

        On PostgreSQL a writer that falls silent loses its turn: long work calls `keep_alive`, or
        else is `bulk`.
        """
        if self._outdated:
            self._migrate()
        with self._connect(keep=self.path is not None) as connection:
            self._begin_writing(transaction := Transaction(connection, locks_head=True), bulk=bulk)
            yield transaction
            transaction.run("COMMIT")

    def is_backup(self) -> bool:
        """Whether `back_up` made this, and it was never put to use. It then has no WAL."""
        if not self._in_use:
            with self._connect() as connection:
                connection.exec_driver_sql(_REVISION).all()  # the mode is that of the last read
                self._in_use = connection.exec_driver_sql("PRAGMA journal_mode").scalar() == "wal"
        return not self._in_use

    def put_to_use(self) -> None:
        """Turns a backup into a live ledger, before the first write that someone asked for."""
        if not self._in_use:
            with self._connect() as connection:
                _use_write_ahead_log(connection)
            self._in_use = True

    def scrub(self) -> None:
        """Leaves no trace of deleted content in SQLite's files. PostgreSQL needs its operator."""
        if self.path is None:
            return
        with self._connect() as connection:
            # secure_delete misses the copies that moving rows between pages leaves behind.
            connection.exec_driver_sql("VACUUM")
            busy = connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()
        if busy:
            raise Unavailable(
                "scrub-incomplete",
                "The erasure is on record, but a long reader keeps the old pages on disk.",
                hint="Erase again when it has finished.",
            )

    def _begin_writing(self, transaction: Transaction, *, bulk: bool) -> None:
        connection = transaction.connection
        if not self.path:
            _postgres().begin_writing(connection, bulk=bulk)
            return
        if (now := time.monotonic()) > self._next_look:
            self._next_look = now + _WAL_LOOK_SECONDS
            with suppress(OSError):
                if os.stat(f"{self.path}-wal").st_size > WAL_BYTES:  # noqa: PTH116 (it is often asked)
                    self._shorten_wal(connection)
        transaction.run("BEGIN IMMEDIATE")

    def _shorten_wal(self, connection: Connection) -> None:
        """Checkpoints the WAL under the writers' lock, which SQLite's own checkpoints do not take.

        Before 3.51.3, a commit that meets the start of a checkpoint can be lost later on:
        https://sqlite.org/wal.html#walresetbug
        """
        connection.exec_driver_sql("BEGIN IMMEDIATE")
        with suppress(Unavailable), self._connect() as other:  # the next write tries again
            other.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)").all()
        connection.exec_driver_sql("ROLLBACK")

    @contextmanager
    def _connect(self, *, keep: bool = False) -> Iterator[Connection]:
        """A connection whose failures become `Unavailable`. With `keep`, the next write reuses it.

        Going to the pool each time adds about a tenth to the time of a small write.
        """
        if self._process != os.getpid():  # a forked child must not share its parent's sockets
            self._engine.dispose(close=False)
            self._process = os.getpid()
        driver_error = self._engine.dialect.loaded_dbapi.Error
        try:
            connection = self._kept() if keep else self._engine.connect()
            pool = self._engine.pool
            try:
                yield connection
            except BaseException as error:
                with connection:  # closing rolls back whatever was not committed
                    if not self.path and isinstance(error, DBAPIError | driver_error):
                        _postgres().recover(connection, _cause(error))
                raise
            if keep and pool is self._engine.pool:  # else the store was closed meanwhile
                self._spare.append(connection)
            else:
                connection.close()
        except (SQLAlchemyError, driver_error) as error:
            if vars(error).get("engine", self._engine) is not self._engine:
                raise  # an audit reads one store within another's transaction
            raise self._failed(_cause(error)) from None

    def _kept(self) -> Connection:
        try:
            return self._spare.pop()
        except IndexError:
            return self._engine.connect()

    def _prepare(self, create: bool) -> None:
        try:
            if self.path and not self.path.is_file():
                if not create:
                    raise self.absent()
                self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                with suppress(FileExistsError):
                    self.path.touch(mode=0o600, exist_ok=False)
                sync_if_readable(self.path.absolute().parent.parent)
            with self._connect() as connection:
                revision = _revision(connection)
                if revision is None and not self.path:
                    _postgres().require_utf8(connection)
            if self.path:
                # A writer that died before its sync leaves a commit that can be read, yet lost.
                sync_if_readable(self.path.with_name(f"{self.path.name}-wal"))
        except OSError as error:
            raise self._failed(error) from None
        if revision is None:
            if not create:
                raise self.absent()
            self.put_to_use()
            self._migrate()
        elif revision in _OLDER_REVISIONS:
            if self.path and (self.is_backup() or not os.access(self.path, os.W_OK)):
                self._outdated = True
            else:
                self._migrate()
        elif revision != REVISION:
            raise Refused(
                "newer-ledger",
                f"This release cannot open a ledger of revision {quoted(revision)}.",
                hint="Upgrade cowitness.",
            )

    def _migrate(self) -> None:
        """All or nothing, and one process at a time. A backup stays a backup."""
        from cowitness.storage.migrations import upgrade

        with self._connect() as connection:
            connection.begin()  # or Alembic would commit for itself
            self._begin_writing(Transaction(connection, locks_head=True), bulk=True)
            if not self.path:
                connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})")
            try:
                upgrade(connection)
            except DBAPIError as error:
                if getattr(error.orig, "sqlstate", None) not in _DENIED:
                    raise
                raise Unavailable(
                    "needs-migration",
                    f"{self._failed(error.orig).message} This release has to create or change "
                    "its tables, and this connection may not.",
                    hint="Run `cowitness rebuild` once as the database's owner, on the primary. "
                    "For a new ledger, run `cowitness init` as the owner.",
                ) from None
            connection.exec_driver_sql("COMMIT")
        self._outdated = False

    def absent(self) -> NotFound:
        where = str(self.path.parent.absolute()) if self.path else self.name
        return NotFound(
            "no-ledger",
            f"There is no ledger at {printable(where)}.",
            hint="Name its folder or whole URL with --ledger or COWITNESS_LEDGER, or make a new "
            "one with `cowitness init`.",
        )

    def _failed(self, cause: BaseException | None) -> Unavailable:
        first_line = str(cause).partition("\n")[0]
        kind = getattr(cause, "sqlite_errorname", None) or getattr(cause, "sqlstate", None) or ""
        failure = Unavailable(
            "database-unavailable",
            printable(f"The database at {self.name} failed: {first_line}."),
            hint=_READ_ONLY_HINT if kind.startswith("SQLITE_READONLY") else "",
        )
        failure.damaged = kind.startswith(_DAMAGED)
        return failure


def _postgres() -> ModuleType:
    try:
        from cowitness.storage import postgres
    except ImportError:
        raise missing_extra("postgres", "A ledger on PostgreSQL") from None
    return postgres


def _cause(error: BaseException) -> BaseException | None:
    return error.orig if isinstance(error, DBAPIError) else error


def _begin_reading_outdated(connection: Connection) -> None:
    from cowitness.storage.migrations.versions.v0002_side_tables import show_as_upgraded

    connection.exec_driver_sql("BEGIN")
    if _revision(connection) == _OLDER_REVISIONS[0]:  # another process may have migrated it
        show_as_upgraded(connection)


def _use_write_ahead_log(connection: Connection) -> None:
    """Of two connections that switch at once, SQLite fails one without waiting."""
    end = time.monotonic() + LOCK_WAIT_SECONDS
    while True:
        try:
            connection.exec_driver_sql("PRAGMA journal_mode = WAL").all()
            return
        except DBAPIError as error:
            busy = getattr(error.orig, "sqlite_errorname", "").startswith("SQLITE_BUSY")
            if not busy or time.monotonic() > end:
                raise
        time.sleep(0.01)


def _revision(connection: Connection) -> str | None:
    try:
        return connection.exec_driver_sql(_REVISION).scalar()
    except DBAPIError as error:
        if error.connection_invalidated:
            raise
    if not inspect(connection).has_table("cowitness_version"):
        return None
    return connection.exec_driver_sql(_REVISION).scalar()  # another process has just made it
