"""A verb is declared once, and each interface derives its own form of it."""

import asyncio
import inspect
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal, get_origin, get_type_hints

import pytest

from cowitness.interfaces.cli import app
from cowitness.interfaces.cli.flags import Commands
from cowitness.interfaces.parameters import description_of, parameters_of
from cowitness.ledger import AsyncBatch, AsyncLedger, Batch, EventFilter, Ledger
from cowitness.ledger.declarations import Threaded, verb
from cowitness.memory import AsyncSharedMemory, SharedMemory
from tests.support import raises, require


class Shop:
    @verb
    def order(
        self,
        item: str,
        *,
        sizes: Iterable[str] = (),
        within: float | timedelta | None = None,
        note: Mapping[str, Any] | None = None,
        post: Literal["first", "second"] = "second",
        gift: bool = False,
        where: EventFilter | None = None,
        receipt: Path | None = None,
        by: str | None = None,
    ) -> dict[str, Any]:
        """Order an item, perhaps as a `gift`.

        Args:
            within: How long it may take,
                at most.

        Raises `sold-out`.
        """
        return {"item": item, "sizes": list(sizes), "within": within, "note": note, "post": post}

    @verb
    def count(self, end: int) -> Iterator[int]:
        return iter(range(end))


class AsyncShop(Threaded, Shop):
    pass


def verbs_of(handle):
    return {name for name, _ in inspect.getmembers(handle, inspect.isroutine) if name[0] != "_"}


def test_an_asyncio_handle_has_a_new_verb_with_no_line_of_its_own():
    async def use(shop):
        return await shop.order("hat"), [each async for each in shop.count(250)]

    with ThreadPoolExecutor() as threads:
        assert asyncio.run(use(AsyncShop(Shop(), threads))) == (Shop().order("hat"), [*range(250)])


@pytest.mark.parametrize(
    ("blocking", "awaited"),
    [(Ledger, AsyncLedger), (SharedMemory, AsyncSharedMemory), (Batch, AsyncBatch)],
)
def test_every_verb_has_an_awaited_twin_that_takes_the_same(blocking, awaited):
    never_block = {"gate", "gated", "watching", "batch"}
    for name in verbs_of(blocking) - never_block:
        plain, twin = getattr(blocking, name), getattr(awaited, name, None)
        if plain.__doc__.startswith("Internal.") and twin is None:
            continue
        result = plain.__annotations__["return"]
        yields = get_origin(result) is Iterator or str(result).startswith("Iterator")
        assert (inspect.isasyncgenfunction if yields else inspect.iscoroutinefunction)(twin), name
        assert [*inspect.signature(twin).parameters] == [*inspect.signature(plain).parameters]


@pytest.mark.parametrize("name", ["open", "attest", "abstain"])
def test_a_batch_takes_what_the_ledger_takes(name):
    one, other = (inspect.signature(getattr(each, name)) for each in (Batch, Ledger))
    assert one.parameters == other.parameters


def test_a_misspelt_option_is_not_ignored(ledger):
    with pytest.raises(TypeError, match="'oracle'"):
        ledger.open("e", ["a"], oracle="oracle")
    with raises("unknown-event"):
        ledger.status("e")


def test_a_command_takes_a_verbs_parameters_and_help(capsys):
    commands, calls = Commands("Shop"), []
    commands.add("order", Shop.order)(lambda **given: calls.append(given))
    run = app.build([commands], "order")
    line = "order hat --size s --size m --within 1h30m --note {} --post FIRST --label a=b"
    run(line.split(), standalone_mode=False)
    assert calls == [
        {
            "item": "hat",
            "sizes": ("s", "m"),
            "within": 5400,
            "note": {},
            "post": "first",
            "gift": False,
            "where": EventFilter(labels={"a": "b"}),
        }
    ]
    run(["order", "--help"], standalone_mode=False)
    shown = " ".join(capsys.readouterr().out.split())
    assert "Order an item, perhaps as a --gift." in shown
    assert "--within 10m How long it may take, at most." in shown
    assert ("sold-out" in shown, "--by" in shown) == (False, False)


def test_null_is_no_metadata_but_is_refused_as_a_claim(cli):
    for line in ("init", "enroll a --org o", "open e --witness a"):
        cli(line)
    cli("memory add text --room r --as a --metadata null")
    assert "bad-claim" in cli("attest e --as a --claim null", code=2).err


def test_a_tool_gets_only_the_parameters_that_it_names():
    require("mcp")
    from cowitness.interfaces.mcp.arguments import takes

    tool = takes(Shop.order, "item", "within")(lambda **given: given)
    assert [*inspect.signature(tool).parameters] == ["item", "within"]
    assert get_type_hints(tool, include_extras=False)["within"] == float | None
    for name in ("by", "colour", "receipt"):  # who signs, a slip, and a path on the server
        with pytest.raises(TypeError, match=name):
            takes(Shop.order, name)(lambda **given: given)


def test_every_verb_says_what_it_does_before_what_it_raises():
    for handle in (Ledger, SharedMemory):
        for name in verbs_of(handle):
            assert description_of(getattr(handle, name)), name


def test_a_server_offers_only_the_verbs_that_ask_for_it():
    offered = {name for name in verbs_of(Ledger) if hasattr(getattr(Ledger, name), "over_http")}
    lists = {"actions", "approvals", "awaiting", "disputes", "events", "principals", "witnesses"}
    assert offered == {*lists, "history"}
    for name in offered:
        assert all(each.help for each in parameters_of(getattr(Ledger, name))), name


@pytest.mark.slow
def test_a_type_checker_follows_both_forms_of_a_verb(tmp_path):
    require("mypy")
    (tmp_path / "program.py").write_text(
        "from cowitness.ledger import AsyncLedger, Ledger\n"
        "async def use(plain: Ledger, awaited: AsyncLedger) -> int:\n"
        "    plain.open('e', oracle='o')\n"
        "    awaited.status('e').index\n"
        "    async for each in awaited.events():\n"
        "        return each.index + (await awaited.status('e')).index + plain.status('e').index\n"
        "    return plain.status('e').event\n"
    )
    command = [sys.executable, "-m", "mypy", "program.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    errors = [line.split(":")[1] for line in done.stdout.splitlines() if ": error:" in line]
    assert errors == ["3", "4", "7"], done.stdout


def test_every_argument_and_flag_of_every_command_has_help():
    for topic in app.TOPICS:
        for name, make in app.commands_of(topic).by_name.items():
            for each in inspect.signature(make(), eval_str=True).parameters.values():
                assert each.annotation.__metadata__[-1].help, (name, each.name)
