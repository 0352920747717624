"""Stores the signed terms of bearer tokens. A token is revoked by deleting its row."""

from cowitness.storage.store import Store


class TokenRows:
    """The table `tokens`."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def add(self, name: str, expires: int, terms: bytes, now: int) -> bool:
        """False if the name is taken. It also drops those that have expired."""
        with self._store.writing() as transaction:
            transaction.run("DELETE FROM tokens WHERE expires <= ?", now)
            insert = "INSERT INTO tokens VALUES (?, ?, ?) ON CONFLICT DO NOTHING RETURNING id"
            return bool(transaction.run(insert, name, expires, terms))

    def get(self, name: str) -> bytes | None:
        with self._store.reading() as transaction:
            rows = transaction.run("SELECT terms FROM tokens WHERE id = ?", name)
        return rows[0][0] if rows else None

    def all(self) -> dict[str, bytes]:
        if self._store.is_backup():  # it has none, and an old one lacks the table
            return {}
        with self._store.reading() as transaction:
            return dict(transaction.run("SELECT id, terms FROM tokens ORDER BY expires"))

    def remove(self, names: list[str]) -> None:
        with self._store.writing() as transaction:
            for name in names:
                transaction.run("DELETE FROM tokens WHERE id = ?", name)
