"""Names that a reader could take for one another."""

import sys

import pytest

from cowitness.ledger import Refused
from cowitness.ledger.claims import lookalikes
from cowitness.ledger.claims.lookalikes import check_no_lookalikes
from cowitness.ledger.verbs import principals as admin
from tests.support import raises

CYRILLIC_ACTOR = "\u0430ctor"


@pytest.mark.parametrize(
    "pair",
    [
        ("alice", "\u0430lice"),
        ("scope", "ѕсоре"),
        ("BOB", "ВОВ"),
        ("ivan", "\u0406van"),
        ("lvan", "\u0406van"),
        ("admin", "\u0430drnin"),
        ("agent-10", "agent\u2010lO"),
        ("bob", "b\u200dob"),
        ("bob", "bob\u3164"),
        ("josé", "j\u043esé"),
    ],
)
def test_a_lookalike_is_refused_whichever_came_first(pair):
    for one, other in (pair, pair[::-1]):
        for new, existing in (([one], [other]), ([one, other], [])):
            with raises("lookalike-name", Refused):
                check_no_lookalikes(new, existing)


def test_enroll_refuses_one_and_keeps_nothing(ledger, cli, tmp_path):
    before = ledger.checkpoint(), sorted((tmp_path / "ledger-keys").rglob("*"))
    for names in ([CYRILLIC_ACTOR], ["l\u0435dger"], ["fine", "pat", "\u0440at"]):
        with raises("lookalike-name"):
            ledger.enroll(*names, update=True, exist_ok=True)
    told = cli("enroll --ledger ledger", CYRILLIC_ACTOR, code=2).err
    assert r"('\u0430ctor') looks like 'actor'" in told
    assert (ledger.checkpoint(), sorted((tmp_path / "ledger-keys").rglob("*"))) == before


def test_ascii_names_and_distinct_ones_stand_together(ledger):
    names = ["w1", "wl", "agent-10", "agent-l0", "rn", "m", "1edger", "jose", "josé", "иван", "李"]
    assert [each.name for each in ledger.enroll(*names)] == names
    assert ledger.enroll("wI")[0].name == "wI"


def test_a_lookalike_that_is_enrolled_can_be_updated(ledger, monkeypatch):
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(admin, "check_no_lookalikes", lambda new, existing: None)
        ledger.enroll(CYRILLIC_ACTOR)
    for name in (CYRILLIC_ACTOR, "Actor"):
        assert ledger.enroll(name, org="acme", update=True)[0].org == "acme"


def test_ascii_names_load_no_library(monkeypatch):
    monkeypatch.setitem(sys.modules, "disarm", None)
    check_no_lookalikes(["w1"], ["wl"])
    with pytest.raises(ImportError):
        check_no_lookalikes(["é"], [])


def test_the_work_grows_with_the_names_and_not_with_their_pairs(monkeypatch):
    asked, skeletons = [], lookalikes._skeletons
    monkeypatch.setattr(lookalikes, "_skeletons", lambda n: asked.append(n) or skeletons(n))
    check_no_lookalikes([f"é{n}" for n in range(1000)], [f"w{n}" for n in range(1000)])
    assert 2000 <= len(asked) <= 4000
