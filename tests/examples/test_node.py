"""The Node agent, against a real server."""

import json
import re
import shutil
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
import urllib3

from cowitness.consensus import ConsensusPolicy
from cowitness.ledger import Ledger
from tests.serving import Serving
from tests.support import ROOT, absent, enroll_cast

EXAMPLE = ROOT / "examples/node"
SEEN = {"error_rate": 0.071, "last_good": "v41"}
PRELUDE = f"""
import {{ readFileSync }} from "node:fs";
import {{ takePart }} from {json.dumps((EXAMPLE / "cowitness.mjs").as_uri())};
const [url, privateKey] = [process.argv[1], readFileSync(process.argv[2])];
const on = (event) => takePart({{ url, event, by: "a", privateKey }});
const ran = [];
const attest = (event, claim) => on(event).then((me) => me.attest(claim)).then(() => "signed");
const gate = (event, terms, act = () => ran.push(event)) => on(event)
  .then((me) => me.gate({{ action: "rollback", policy: "outage", ...terms }}, act))
  .then(() => "done");
const said = [];
const note = (promise) =>
  promise.catch((error) => error.code ?? error.name).then((x) => said.push(x));
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """One served ledger for all the tests. Whatever Node wrote to it must pass the audit."""
    if not (shutil.which("node") and shutil.which("openssl")):
        absent("node or openssl is not installed")
    folder = tmp_path_factory.mktemp("node")
    with enroll_cast(Ledger.init(folder / "ledger")) as ledger:
        ledger.add_policy(EXAMPLE / "policy.toml")
        with Serving(folder / "ledger", folder / "ledger-keys") as server:
            server.ledger = ledger
            yield server
        ledger.verify()


def node(site, script, url=None):
    """What each `note` in the script came to, and the events whose action ran."""
    (key,) = site.keys.glob("a/*.pem")
    program = f"{PRELUDE}{script}\nconsole.log(JSON.stringify([said, ran]))"
    command = ["node", "--input-type=module", "-e", program, url or site.url, key]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def witnessed(ledger, event, *claims):
    ledger.open(event, ["a", "b", "c"], policy="outage")
    for name, claim in zip("bca", claims, strict=False):
        ledger.attest(event, claim, by=name)


def states(ledger, event):
    return [each.state for each in ledger.status(event).actions]


def test_the_readme_rolls_back_once(site, cli, tmp_path):
    shutil.copytree(EXAMPLE, tmp_path, dirs_exist_ok=True)
    setup, act = re.findall(r"```sh\n(.*?)```", Path("README.md").read_text(), re.S)
    for line in setup.splitlines():
        if line.startswith("cowitness "):
            cli(line.removeprefix("cowitness "))
        else:
            subprocess.run(line.split(), check=True)
    with Serving(tmp_path / ".cowitness", tmp_path / ".cowitness-keys") as server:
        command = ["sh", "-c", act.replace("http://127.0.0.1:8462", server.url)]
        first, second = (subprocess.run(command, capture_output=True, text=True) for _ in "12")
    assert (first.returncode, first.stderr) == (0, "")
    assert (second.returncode, second.stderr.partition(":")[0]) == (1, "error (already-done)")
    assert Path("rollbacks.log").read_text() == "v41\n"
    status = cli("status inc-7 --json").json
    assert [each["claim"]["error_rate"] for each in status["witnesses"]] == [0.07, 0.071]
    assert [(each["by"], each["state"]) for each in status["actions"]] == [("scout", "done")]
    cli("verify")


def test_it_signs_any_claim_as_python_does(site):
    claims = [
        {"😀": "e\u0301", "～": 1e20, "e\u0301": 1, "f": 1e21, "10": -0.0, "9": 1e-7, "A": 5e-324},
        {"text": '\x00\x1f\x7f"\\\n\u2028/', "__proto__": {"toString": [], "": {}}, "a.b": None},
        {"nested": [[{"b": False, "a": [0.1 + 0.2, 2**53, -1.5e300]}], "\u212b"]},
    ]
    events = [f"caf\u0065\u0301 &?#/+{number}" for number in range(len(claims))]
    for event, claim in zip(events, claims, strict=True):
        site.ledger.open(event, ["a", "b"])
        site.ledger.attest(event, claim, by="b")
    pairs = json.dumps(json.dumps(list(zip(events, claims, strict=True))))
    script = f"""for (const [event, claim] of JSON.parse({pairs})) {{
        await note(attest(event, claim));
        await note(gate(event, {{ policy: "majority", args: claim, anyClaim: true }}));
    }}"""
    assert node(site, script) == [["signed", "done"] * len(claims), events]
    for status in map(site.ledger.status, events):
        assert (status.method, status.actions[0].arguments) == ("unanimous", status.claim)


def test_it_fills_in_a_nested_form_blind_and_never_signs_a_second_or_a_lossy_claim(site):
    fields = {"db.lag": {"type": "number", "within": 1}, "db.name": "text", "why": {"type": "note"}}
    fields["hosts"] = {"type": "set", "optional": True}
    site.ledger.add_policy(ConsensusPolicy(name="form", blind=True, fields=fields))
    site.ledger.open("form", ["a", "b"], policy="form")
    site.ledger.attest("form", {"db": {"lag": 2, "name": "x"}}, by="b")
    script = """
    for (const lag of [NaN, new Date(), new Map(), [, 1], 1n, "2", 2.5, 2.5, 9])
      await note(attest("form", { db: { lag, name: "x" }, why: "Slow.", hosts: undefined }));
    """
    said = [*["bad-json"] * 5, "not-normal", "signed", "signed", "stale"]
    assert node(site, script) == [said, []]
    status = site.ledger.status("form")
    assert status.method == "unanimous"
    assert status.witnesses[0].claim == {"db": {"lag": 2.5, "name": "x"}, "why": "Slow."}


def test_it_answers_the_present_round_in_that_rounds_form(site):
    ledger = site.ledger
    old, new = (ConsensusPolicy(name="v", fields={e: {"type": "text"}}) for e in ("old", "new"))
    ledger.add_policy(old)
    for event in ("kept", "reopened"):
        ledger.open(event, ["a"], policy="v")
    ledger.attest("reopened", {"old": "x"}, by="a")
    ledger.add_policy(new, replace=True)
    ledger.reopen("reopened", reason="The form changed.")
    script = """await note(attest("kept", { old: "y" }));
    await note(attest("reopened", { new: "y" }));"""
    assert node(site, script) == [["signed", "signed"], []]
    assert [ledger.status(e).claim for e in ("kept", "reopened")] == [{"old": "y"}, {"new": "y"}]


def test_no_action_runs_on_a_refusal_and_one_that_throws_is_on_record(site):
    ledger = site.ledger
    witnessed(ledger, "pending", SEEN)
    witnessed(ledger, "halted", *(SEEN | {"last_good": each} for each in "xyz"))
    witnessed(ledger, "condition-failed", *[SEEN | {"error_rate": 0.01}] * 2)
    witnessed(ledger, "erased", SEEN, SEEN)
    ledger.erase("erased", reason="asked to")
    ledger.open("wrong-policy", ["a"])
    codes = ["pending", "halted", "condition-failed", "erased", "wrong-policy", "unknown-event"]
    witnessed(ledger, "throws", SEEN, SEEN)
    script = f"""for (const event of {codes}) await note(gate(event));
    await note(gate("throws", {{}}, async () => {{ throw new RangeError(); }}));
    await note(gate("throws"));"""
    assert node(site, script) == [[*codes, "RangeError", "already-failed"], []]
    assert states(ledger, "throws") == ["failed"]


def test_of_agents_that_race_one_acts(site):
    witnessed(site.ledger, "race", SEEN, SEEN)
    said, ran = node(site, 'await Promise.all([1, 2, 3, 4].map(() => note(gate("race"))));')
    assert (said.count("done"), ran) == (1, ["race"])


def test_it_fails_closed_when_answers_to_its_writes_are_lost_or_false(site):
    """Each write meets the next fault. Reads pass."""
    faults = ["lost", "page", "pass", "lost early", "replay"]
    acknowledged = []

    class Relay(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            fault = faults.pop(0) if self.path == "/v1/statements" else None
            answer = acknowledged[0] if fault == "replay" else b'{"ok": true}'
            if fault in (None, "pass", "lost"):
                url, headers = site.url + self.path, dict(self.headers)
                answer = urllib3.request(self.command, url, body=body, headers=headers).data
            if fault == "pass":
                acknowledged.append(answer)
            if fault not in ("lost", "lost early"):
                self.send_response(200)
                self.end_headers()
                self.wfile.write(answer)

        do_GET = do_POST

    events = ["lost", "page", "unrecorded", "replay"]
    for event in events:
        witnessed(site.ledger, event, SEEN, SEEN)
    with HTTPServer(("127.0.0.1", 0), Relay) as relay:
        threading.Thread(target=relay.serve_forever, args=[0.01]).start()
        try:
            script = f"for (const event of {events}) await note(gate(event));"
            said, ran = node(site, script, f"http://127.0.0.1:{relay.server_port}")
        finally:
            relay.shutdown()
    assert said == ["TypeError", "TypeError", "outcome-unrecorded", "wrong-ack"]
    assert ran == ["unrecorded"]
    assert [states(site.ledger, each) for each in events] == [["in-doubt"], [], ["in-doubt"], []]
