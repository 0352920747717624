"""A program written against any release keeps working, but for the breaks in CHANGELOG.md."""

from dataclasses import dataclass

import pytest
import typer

from tests.promises import PROMISED, commands, manual, offered, promised, python, services, source
from tests.promises.lines import broken
from tests.support import require


def test_every_promise_is_kept():
    require("fastapi", "mcp")
    assert not (lost := broken(promised(), offered())), "\n".join(["No longer true:", *lost])


def test_the_promises_are_sorted():
    assert PROMISED.read_text().splitlines() == sorted(promised())


def function(signature):
    scope = {}
    exec(f"def f({signature}): ...", scope)
    return python.describe({"f": scope["f"]})


@pytest.mark.parametrize(
    ("signature", "lost"),
    [
        ("a, b, *, c=1, d=2", []),
        ("a, b=0, c=1", []),
        ("a, b, *, c=1, d", ["needs only: a b"]),
        ("a, b, *, c", ["needs only: a b", "takes c=1 by default"]),
        ("b, a, *, c=1", ["takes a as #1", "takes b as #2"]),
        ("a, *, b, c=1", ["takes b as #2"]),
        ("a, /, b, *, c=1", ["takes a="]),
        ("a, b, *, c=2", ["takes c=1 by default"]),
        ("a, b", ["takes c=", "takes c=1 by default"]),
    ],
)
def test_a_function_may_only_take_more_and_need_less(signature, lost):
    found = broken(function("a, b, *, c=1"), function(signature))
    assert found == [f"python f() {line}" for line in lost]


def test_a_private_type_may_be_renamed_or_exported_but_keeps_its_fields():
    def result(inner):
        return dataclass(type("Result", (), {"__annotations__": {"items": list[inner]}}))

    @dataclass
    class Old:
        name: str

    @dataclass
    class New:
        name: str

    @dataclass
    class Other:
        title: str

    before = python.describe({"Result": result(Old)})
    assert broken(before, python.describe({"Result": result(New)})) == []
    assert broken(before, python.describe({"Result": result(New), "New": New}, before)) == []
    assert broken(before, python.describe({"Result": result(Other)})) == [
        "python Result.items.name"
    ]


def test_a_command_may_not_reorder_drop_or_need_more():
    def lines(callback):
        app = typer.Typer(add_completion=False)
        app.command()(callback)
        return set(commands.describe("c", typer.main.get_command(app)))

    def old(one: str, two: str, limit: int = 5): ...
    def new(two: str, one: str, by: str = typer.Option()): ...

    assert broken(lines(old), lines(new)) == [
        "command c needs only: #1 #2",
        "command c takes #1 as ONE",
        "command c takes #2 as TWO",
        "command c takes --limit",
        "command c takes --limit 5 by default",
    ]


def test_a_route_may_not_drop_a_field_or_need_more():
    def lines(required, field):
        answer = {"content": {"application/json": {"schema": {"properties": {field: {}}}}}}
        parameter = {"name": "start", "required": required, "schema": {}}
        operation = {"parameters": [parameter], "responses": {"200": answer}}
        return set(services.routes({"paths": {"/x": {"get": operation}}}))

    assert broken(lines(False, "next"), lines(True, "more")) == [
        "http GET /x answer.next",
        "http GET /x parameters needs only: -",
    ]


def test_an_error_code_counts_where_it_is_given_and_not_where_it_is_compared():
    text = """
def parse(text, code): ...
parse("text", "passed-on")
raise Refused("one" if error.code == "compared" else "other", "message")
"""
    assert set(source.error_codes([text])) == {"passed-on", "one", "other"}


def test_only_what_a_page_sets_as_code_becomes_a_promise():
    page = (
        "It may be stale. `cowitness status --wait 5m` raises `not-found`:\n```\nLedger.open\n```"
    )
    kept = {
        "error not-found",
        "command cowitness status takes --wait",
        "command cowitness status on a halt exits with 3",
        "python ledger.Ledger.open() needs only: event",
    }
    others = {"error stale", "command cowitness status takes --from", "python ledger.Ledger.hidden"}
    assert manual.shown(kept | others, [page]) == kept
