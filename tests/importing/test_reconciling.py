"""Other actions than were named, and attempts that end oddly. The audit's tests have the rest."""

from datetime import timedelta

import pytest

from cowitness.ledger.importing import reconcile
from tests.operations.scenes import agree

HOUR = timedelta(hours=1)


def test_a_row_of_another_action_is_held_against_its_own_authorisation(ledger, tmp_path):
    ledger.open("e", ["a", "b"])
    for witness in "ab":
        ledger.attest("e", {"tests": "pass"}, by=witness)
    for action in ("deploy", "roll-back", "announce"):
        with ledger.gate("e", action=action, policy="majority", expect={"tests": "pass"}, by="a"):
            pass
    (tmp_path / "runs.csv").write_text("event,action\ne,roll-back\ne,purge\n")

    found = reconcile(ledger, tmp_path / "runs.csv", actions=["deploy"]).discrepancies

    assert [(each.code, each.action) for each in found] == [
        ("unauthorised", "purge"),
        ("missing", "deploy"),
    ]


@pytest.mark.parametrize(
    ("outcome", "closed", "without_a_row", "last_in_time"),
    [
        ({"unknown": True}, False, ["missing"], HOUR),
        (None, True, [], HOUR),
        ({"failed": True}, True, [], timedelta()),
    ],
    ids=["unknown", "closed in doubt", "closed after failing"],
)
def test_an_unknown_or_a_closed_attempt_covers_one_run_until_it_ends(
    ledger, tmp_path, outcome, closed, without_a_row, last_in_time
):
    def found(*times):
        rows = "".join(f"e,pay,{time.isoformat()}\n" for time in times)
        (tmp_path / "runs.csv").write_text(f"event,action,time\nf,pay,{start.isoformat()}\n{rows}")
        result = reconcile(ledger, tmp_path / "runs.csv", until=start + 9 * HOUR)
        return [each.code for each in result.discrepancies if each.event == "e"]

    start = agree(ledger, "e").time
    permit = ledger.authorise("e", action="pay", policy="majority", when="status == 'down'", by="a")
    if outcome:
        end = ledger.finish("e", permit.authorisation, by="a", **outcome).time
    if closed:
        closure = ledger.close_action("e", "pay", reason="Paid by hand.", by="resolver")
        end = end if outcome else closure.time
    assert found() == without_a_row
    assert found(end + last_in_time) == []
    assert found(end, end) == ["twice"]
    assert found(end + last_in_time + timedelta(minutes=2)) == ["too-late"]
