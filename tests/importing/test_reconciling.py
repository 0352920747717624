"""A table that holds more actions than were named. The audit's tests have the rest."""

from cowitness.ledger.importing import reconcile


def test_a_row_of_another_action_is_held_against_its_own_authorisation(ledger, tmp_path):
    ledger.open("e", ["a", "b"])
    for witness in "ab":
        ledger.attest("e", {"tests": "pass"}, by=witness)
    for action in ("deploy", "roll-back", "announce"):
        with ledger.gate("e", action=action, policy="majority", by="a"):
            pass
    (tmp_path / "runs.csv").write_text("event,action\ne,roll-back\ne,purge\n")

    found = reconcile(ledger, tmp_path / "runs.csv", actions=["deploy"]).discrepancies

    assert [(each.code, each.action) for each in found] == [
        ("unauthorised", "purge"),
        ("missing", "deploy"),
    ]
