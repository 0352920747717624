"""The variables that a witness's or a verifier's command gets."""

import sys

import pytest

from cowitness.ledger import Ledger
from cowitness.ledger.judging import Command
from tests.disputes.scenes import disputed
from tests.support import enroll_cast, raises

NAMES = ["COWITNESS_PIN", "PGPASSWORD", "PGTZ", "SSH_AUTH_SOCK"]
TELLS = f"""
import json, os
got = " ".join(name for name in {NAMES} if name in os.environ)
print(json.dumps({{"claim": {{"got": got}}}}), json.dumps({{"result": "equal", "reason": got}}))
"""


@pytest.mark.parametrize("pass_env", [[], ["PGPASSWORD", "SSH_AUTH_SOCK"]])
def test_what_reaches_keys_or_the_ledger_is_kept_back(database, tmp_path, monkeypatch, pass_env):
    command = Command(sys.executable, "-c", TELLS, pass_env=pass_env)
    own_database = [] if "://" in database else ["PGPASSWORD"]
    expected = " ".join(sorted({"PGTZ", *own_database, *pass_env}))
    with enroll_cast(Ledger.init(database, keys=tmp_path / "keys")) as ledger:
        disputed(ledger)
        ledger.open("f", ["a"])
        for name in NAMES:
            monkeypatch.setenv(name, "UTC")
        assert ledger.witness("f", command, by="a").claim == {"got": expected}
        assert ledger.judge("e", command, by="verifier").reason == expected


def test_a_variable_is_passed_by_its_name():
    with raises("bad-usage"):
        Command("true", pass_env=["PGPASSWORD=secret"])
