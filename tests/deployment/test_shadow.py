"""A deployment starts in shadow, tries its policy, and then enforces it."""

import pytest

from tests.deployment.running import FILE, Up, acts, make_shop
from tests.support import eventually


@pytest.mark.slow
def test_from_shadow_to_enforce(tmp_path, cli):
    make_shop(tmp_path, FILE.replace('default = "deny"', 'default = "deny"\nmode = "shadow"'))
    with Up(tmp_path) as up, up.started and up.ledger() as ledger:
        token = up.token()
        up.logs("NOT GATED: refund, waive")
        for order, amount in (7, 7), (8, 4000), (13, 13):
            assert up.call(token, "refund", order=order, amount=amount).status == 200
        assert up.call(token, "waive", order=9).status == 200
        assert up.call(token, "other").status in (403, 404)
        assert (len(acts(tmp_path)), list(ledger.approvals())) == (4, [])
        eventually(lambda: not any(each.silent for each in ledger.events()))
        trial = cli("policy test cowitness.toml --json").json
        assert trial["shadowed"] == {"run": 1, "ask": 2, "refuse": 1, "unknown": 0}
        assert trial["changed"] == 0
        up.stop()
    (tmp_path / "cowitness.toml").write_text(FILE)
    with Up(tmp_path) as up:
        again = up.call(token, "refund", order=7, amount=7)
        assert (again.status, again.json["code"], len(acts(tmp_path))) == (403, "ran-in-shadow", 4)
