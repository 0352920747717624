"""Databases of revision 0001, as releases 0.1 and 0.2 left them."""

from contextlib import closing
from pathlib import Path
from unittest import mock

from alembic import command

from cowitness.storage.schema import metadata
from cowitness.storage.store import Store

_MADE_BY_0_2 = {
    "event_index": "term {key}, position bigint, PRIMARY KEY (term, position)",
    "event_index_head": "version integer PRIMARY KEY, size bigint NOT NULL",
    "timestamps": "time bigint, size bigint, signer text, note {bytes} NOT NULL, "
    "token {bytes} NOT NULL, PRIMARY KEY (time, size, signer)",
}


def store_as(release, source, location, *statements):
    """Copies the ledger at `source` to `location` in that release's tables, and runs SQL on it."""
    upgrade = command.upgrade
    with mock.patch.object(command, "upgrade", lambda config, _: upgrade(config, "0001")):
        target = Store.open(str(location), create=True)
    types = {"key": "text", "bytes": "blob"}
    if not target.path:
        types = {"key": 'text COLLATE "C"', "bytes": "bytea"}
    with (
        closing(target),
        closing(Store.open(str(source))) as store,
        store.reading() as reading,
        target.writing() as writing,
    ):
        writing.run("UPDATE head SET size = ?, checkpoint = ?", *reading.head())
        for name, table in metadata.tables.items():
            if name in _MADE_BY_0_2 and release == "0.2":
                writing.run(f"CREATE TABLE {name} ({_MADE_BY_0_2[name].format(**types)})")
            if name not in ("head", "tokens") and (name not in _MADE_BY_0_2 or release == "0.2"):
                writing.insert_all(table, reading.rows(table), 1000)
        for statement in statements:
            writing.run(statement)
    return location


def files(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}
