import pytest

from tests.permitting.scenes import Team, enroll_people
from tests.support import raises

SITE = "http://localhost:8462"


@pytest.fixture
def people(ledger):
    """The usual ledger with ann, bob and cy. It is audited once the test is over."""
    yield enroll_people(ledger)
    ledger.verify()


def waiting(ledger, approvals=1, **settings):
    """A new event, on which a request waits for people."""
    team = Team(ledger, {"approvals": approvals}, **settings).open(1, 1, 1)
    with raises("needs-approval"):
        team.start()
    return team


def approval(team, by="ann"):
    return lambda ledger: ledger.approve(team.event, "go", reason="Agreed.", by=by)


def denial(team, by="ann", **terms):
    return lambda ledger: ledger.deny(team.event, "go", reason="No.", by=by, **terms)


def live(ledger, name="ann"):
    return [each.key for each in ledger.list_keys(name) if each.ended is None]
