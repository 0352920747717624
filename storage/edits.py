"""The SQL for rows that go into tables and out of them, in each database's quickest form."""

from collections.abc import Sequence
from functools import cache
from typing import Any, Literal

from sqlalchemy import Table

_ARRAY_TYPES = {int: "bigint", str: "text", bytes: "bytea", bool: "boolean"}

Kind = Literal["insert", "insert-if-new", "delete"]
Edit = tuple[Kind, Table, Sequence[tuple[Any, ...]]]
"""Each row is in the order of the table's columns."""


@cache
def for_each_row(kind: Kind, table: Table) -> str:
    if kind == "delete":
        return f"DELETE FROM {table.name} WHERE {' AND '.join(f'{c.name} = ?' for c in table.c)}"  # noqa: S608
    return _insertion(kind, table, f"VALUES ({', '.join('?' * len(table.c))})")


def all_at_once(edits: Sequence[Edit], last: str) -> tuple[str, list[list[Any]]]:
    """For PostgreSQL, one statement and its arrays. No two edits may be of the same row."""
    parts = (f"e{at} AS ({_for_arrays(*each[:2])})" for at, each in enumerate(edits))
    columns = [list(column) for *_, rows in edits for column in zip(*rows, strict=True)]
    return f"WITH {', '.join(parts)} {last}", columns


@cache
def _for_arrays(kind: Kind, table: Table) -> str:
    arrays = ", ".join(f"%b::{_ARRAY_TYPES[each.type.python_type]}[]" for each in table.c)
    rows = f"SELECT * FROM unnest({arrays})"  # noqa: S608
    if kind == "delete":
        return f"DELETE FROM {table.name} WHERE ({', '.join(table.c.keys())}) IN ({rows})"  # noqa: S608
    return _insertion(kind, table, rows)


def _insertion(kind: Kind, table: Table, rows: str) -> str:
    return f"INSERT INTO {table.name} {rows}{' ON CONFLICT DO NOTHING' * (kind != 'insert')}"
