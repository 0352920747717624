"""A company's ledger, its deployment system and a calendar."""

import csv
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from unittest import mock

from cowitness.consensus import ConsensusPolicy
from cowitness.ledger import ActionRefused, Ledger

PANEL = ("ci", "staging")


class Company:
    def __init__(self, year):
        self.year, self.deployments = year, []
        self.now = datetime(year, 1, 2, 9, tzinfo=UTC)

    @contextmanager
    def at_work(self, folder):
        """The process's clock follows `now`, so that a quarter takes seconds."""
        with mock.patch("time.time_ns", self._time), Ledger.init(folder) as ledger:
            self.ledger = ledger
            ledger.enroll(*PANEL)
            ledger.enroll("release-bot", roles=["opener", "actor"])
            ledger.enroll("dana", "eli", roles=["resolver"], human=True, teams=["release"])
            ledger.enroll("morgan", roles=["opener", "actor", "resolver"], human=True)
            ledger.add_policy(Path(__file__).with_name("policy.toml"))
            ledger.add_policy(ConsensusPolicy(name="on-call", parties_may_rule=True))
            yield

    def on(self, month, day):
        self.now = datetime(self.year, month, day, 9, tzinfo=UTC)

    def later(self, **time):
        self.now += timedelta(**time)

    def change(self, event, *results, policy="change", panel=PANEL, by="release-bot"):
        """Opens an event, on which each witness says how the tests went."""
        self.ledger.open(event, panel, policy=policy, by=by)
        for witness, result in zip(panel, results or ["pass"] * len(panel), strict=False):
            self.later(minutes=2)
            self.ledger.attest(event, {"tests": result}, by=witness)

    def ask(self, event, policy="change"):
        """Tries to deploy, where the gate will refuse."""
        with suppress(ActionRefused):
            self.deploy(event, policy=policy)
            raise RuntimeError(f"{event} was deployed")

    def approve(self, event, by):
        self.ask(event)
        self.later(minutes=25)
        self.ledger.approve(event, "deploy", reason="Read the diff.", by=by)

    def deploy(self, event, action="deploy", policy="change", by="release-bot", **how):
        self.later(minutes=3)
        if policy != "change":  # the others list no action, so the caller gives the condition
            how["when"] = "tests == 'pass'"
        with self.ledger.gate(event, action=action, policy=policy, by=by, ref=self.job, **how):
            self.run(event, action)

    @property
    def job(self):
        return f"job-{1001 + len(self.deployments)}"

    def run(self, event, action="deploy"):
        """What the deployment system does, whoever asks it."""
        self.later(seconds=5)
        self.deployments.append((self.job, event, action, f"{self.now:%Y-%m-%dT%H:%M:%SZ}"))
        self.later(minutes=4)

    def hand_over(self, folder):
        """All that the auditor gets."""
        self.ledger.export(folder / "export", redact=True)
        (folder / "ledger.vkey").write_text(self.ledger.key() + "\n")
        with (folder / "deployments.csv").open("w", newline="") as file:
            csv.writer(file).writerows([("ref", "event", "action", "time"), *self.deployments])

    def _time(self):
        return int(self.now.timestamp()) * 10**9
