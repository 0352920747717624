import pytest

from cowitness.consensus import ConsensusPolicy
from cowitness.ledger import Ledger
from tests.support import enroll_cast

UP, DOWN = {"status": "up"}, {"status": "down"}


def say(ledger, event, **claims):
    for name, claim in claims.items():
        ledger.attest(event, claim, by=name)


def ids(found):
    return [each.event for each in found]


def stage(ledger):
    """Six events, in the order of their numbers, and two actions, the later on the older event."""
    ledger.add_policy(ConsensusPolicy(name="blind", blind=True))
    ledger.open("db/1", ["a", "b", "c"], labels={"env": "prod", "team": "data"})
    say(ledger, "db/1", a=UP, b=UP)
    ledger.open("db/2", ["a", "b"], labels={"env": "test"})
    say(ledger, "db/2", a=UP, b=DOWN)
    ledger.open("web/3", ["b", "c"], policy="unanimous", labels={"env": "prod"})
    say(ledger, "web/3", b=UP, c=DOWN)
    ledger.open("web/4", ["a", "c", "d"], oracles=["oracle"])
    say(ledger, "web/4", a=UP, d=DOWN, oracle=DOWN)
    ledger.open("DB/5", ["a", "b", "c"], policy="blind")
    say(ledger, "DB/5", a=UP, b=UP)
    ledger.open("db%6", ["c", "d"])
    for event, action, claim in (("web/4", "first", DOWN), ("db/1", "second", UP)):
        ledger.authorise(event, action=action, policy="majority", expect=claim, by="actor")
    return ledger


@pytest.fixture
def staged(database, tmp_path):
    """On each kind of database."""
    with stage(enroll_cast(Ledger.init(database, keys=tmp_path / "ledger-keys"))) as made:
        yield made
