"""Guards the table `filing`. The rules read a subject through it, so a lost row hides an entry."""

from cowitness.common.errors import VerificationFailed
from cowitness.storage.transaction import Transaction

_REBUILD_HINT = "An action could run twice. Find out who changed it, then: cowitness rebuild"
_SQLITE_TRIGGERS = {"filing_no_update": "UPDATE", "filing_no_delete": "DELETE"}
_POSTGRES_TRIGGER = """DO $$ BEGIN
    CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON filing
    FOR EACH STATEMENT EXECUTE FUNCTION cowitness_refuse();
    EXCEPTION WHEN duplicate_object THEN NULL; END $$"""
# Only memories and their pairs share entries. With DISTINCT on every row it is far slower.
_FILED = """SELECT count(*), sum(idx) FROM (
    SELECT idx FROM filing WHERE subject < 'memory:'
    UNION ALL SELECT DISTINCT idx FROM filing WHERE subject >= 'memory:' AND subject < 'pair;'
    UNION ALL SELECT idx FROM filing WHERE subject >= 'pair;') filed WHERE idx < ?"""


def protect(transaction: Transaction) -> None:
    """Makes the database refuse to change or delete a row, as it does for the log."""
    if transaction.on_sqlite:
        for name, change in _SQLITE_TRIGGERS.items():
            transaction.run(
                f"CREATE TRIGGER {name} BEFORE {change} ON filing "
                "BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END"
            )
    else:
        transaction.run(_POSTGRES_TRIGGER)
        transaction.run("ALTER TABLE filing ENABLE ALWAYS TRIGGER append_only")


def unprotect(transaction: Transaction) -> None:
    """Undoes `protect`, which the caller must call again before it commits."""
    if transaction.on_sqlite:
        for name in _SQLITE_TRIGGERS:
            transaction.run(f"DROP TRIGGER IF EXISTS {name}")
    else:  # dropping it would wait for every reader
        transaction.run("ALTER TABLE filing DISABLE TRIGGER USER")


def require_protected(transaction: Transaction) -> None:
    """Raises `bad-index` if someone has dropped or disabled a trigger."""
    if transaction.on_sqlite:
        rows = transaction.run("SELECT name FROM sqlite_master WHERE tbl_name = 'filing'")
        is_protected = {name for (name,) in rows}.issuperset(_SQLITE_TRIGGERS)
    else:
        query = """SELECT 1 FROM pg_trigger WHERE tgrelid = to_regclass('filing')
            AND tgname = 'append_only' AND tgenabled IN ('A', 'O')"""
        is_protected = bool(transaction.run(query))
    if not is_protected:
        message = "The index 'filing' has lost the triggers that keep it from being changed."
        raise VerificationFailed("bad-index", message, _REBUILD_HINT)


def require_complete(transaction: Transaction, size: int, unfiled: set[int]) -> None:
    """Raises `bad-index` unless it has each of `size` entries, apart from the `unfiled`.

    It reads no entry, so only an audit finds a row that was moved to another subject.
    """
    ((count, total),) = transaction.run(_FILED, size)
    wanted = size - len(unfiled)
    if (count, total) != (wanted, size * (size - 1) // 2 - sum(unfiled)):
        raise VerificationFailed(
            "bad-index",
            f"The index 'filing' does not match the log: it has {count:,} entries for {wanted:,}.",
            _REBUILD_HINT,
        )
