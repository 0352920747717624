"""The incident example, with real Prometheus and Alertmanager, run as its README says."""

import random
import re
import shlex
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import ExitStack

import pytest

from cowitness.ledger import Ledger
from tests.support import COWITNESS, LONG, ROOT, absent, eventually

EXAMPLE = ROOT / "examples" / "incident"

pytestmark = pytest.mark.slow


class Example:
    """A copy of the folder, with free ports in place of the usual ones."""

    def __init__(self, folder, stack):
        self.folder, self._stack = shutil.copytree(EXAMPLE, folder), stack
        with ExitStack() as taken:
            self.ports = {
                usual: taken.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
                for usual in ("8080", "8462", "9090", "9093")
            }
        for path in filter(lambda each: each.is_file(), folder.iterdir()):
            text = re.sub("|".join(self.ports), lambda m: str(self.ports[m[0]]), path.read_text())
            path.write_text(text)
        self.edit("[people]", f'url = "http://localhost:{self.ports["8462"]}"\n[people]')

    def edit(self, old, new, name="cowitness.toml"):
        path = self.folder / name
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    def start(self):
        block = (self.folder / "README.md").read_text().split("```bash\n")[1].split("\n```")[0]
        *lines, last = block.replace("\\\n", "").splitlines()
        assert last == "cowitness up"
        for line in lines:
            if line.endswith("&"):
                program, *words = shlex.split(line[:-1])
                found = sys.executable if program == "python" else shutil.which(program)
                self._run(found or absent(f"{program} is not installed"), *words)
            else:
                subprocess.run(["sh", "-c", line], cwd=self.folder, check=True)
        self.start_up()
        eventually(lambda: all(map(self._listens, self.ports.values())))
        self.ledger = self._stack.enter_context(Ledger(self.folder / ".cowitness"))
        self._stack.callback(self.ledger.verify)
        eventually(lambda: "on-call" in (each.name for each in self.ledger.principals()))
        self.ledger.add_key("on-call")

    def start_up(self):
        self.up = self._run(*COWITNESS, "up")

    def deploy(self, service, release):
        http = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        for each in ("v41", release):
            body = f"service={service}&release={each}".encode()
            http.open(f"http://127.0.0.1:{self.ports['8080']}/deploy", body).close()

    def status(self, service):
        found = [each for each in self.ledger.events() if each.labels["service"] == service]
        assert len(found) <= 1
        return found[0] if found else None

    def states(self, service):
        return [each.state for each in getattr(self.status(service), "actions", ())]

    def rule(self, service, accept):
        words = ["resolve", self.status(service).event, "--as", "on-call", "--accept", accept]
        subprocess.run([*COWITNESS, *words, "--reason", "Seen."], cwd=self.folder, check=True)

    def printed(self, start):
        lines = (self.folder / "output").read_text().splitlines()
        return sum(line.startswith(start) for line in lines)

    def rollbacks(self, service):
        """How many took effect, and how many more the deploy system was asked for."""
        return self.printed(f"deployed {service} v41") - 1, self.printed(f"repeated {service} ")

    def _run(self, *words):
        with (self.folder / "output").open("a") as output:
            process = subprocess.Popen(words, cwd=self.folder, stdout=output)
        self._stack.enter_context(process)
        self._stack.callback(process.terminate)
        return process

    def _listens(self, port):
        assert self.up.poll() is None
        with socket.socket() as probe:
            return not probe.connect_ex(("127.0.0.1", port))


@pytest.fixture
def example(tmp_path):
    with ExitStack() as stack:
        yield Example(tmp_path / "incident", stack)


def test_agreement_rolls_back_and_a_split_waits_for_the_person_who_is_paged(example):
    example.start()
    for service, release in ("checkout", "v42"), ("search", "v43"), ("mail", "v43"):
        example.deploy(service, release)
    eventually(lambda: example.states("checkout") == ["done"])
    eventually(lambda: example.printed("paged event.escalated ManyErrors/") == 2)
    split = example.status("search")
    assert {each.name: each.claim for each in split.witnesses} == {
        "metrics": {"error_rate": 0.2},
        "health": {"error_rate": 0},
        "deploys": {"last_good": "v41"},
    }
    assert (split.opened_by, split.actions) == ("alertmanager", [])

    example.rule("mail", accept="health")
    example.rule("search", accept="metrics")
    eventually(lambda: example.states("search") == ["done"])
    example.up.terminate()
    assert example.up.wait() == 0
    rollbacks = [example.rollbacks(each) for each in ("checkout", "search", "mail")]
    assert rollbacks == [(1, 0), (1, 0), (0, 0)]
    assert example.status("search").actions[0].arguments == {
        "to": "v41",
        "command": ["./roll-back"],
    }


MOMENTS = ("alert", "manifest", "recollection", "escalation", "resolution", "authorisation")
"""A kill comes a random time after one of these, since most of any other time is idle."""


@pytest.mark.parametrize("idempotent", [False, True])
def test_it_rolls_back_once_although_up_is_killed_at_random(example, idempotent):
    example.edit('in_doubt_after = "2m"', 'in_doubt_after = "1s"')
    if idempotent:
        example.edit('max_age = "15m"', 'max_age = "15m"\nidempotent = true')
        example.edit("[actors.deployer]", '[actors.deployer]\nin_doubt_after = "1s"')
    example.edit("exec curl", "while [ -e hold ]; do sleep 0.01; done\nexec curl", "roll-back")
    example.start()
    chance = random.Random(f"kills {idempotent}")
    services = [f"service-{number}" for number in range(30 if LONG else 5)]
    (hold := example.folder / "hold").touch()  # so that the first is surely killed as it runs
    for service in services:
        example.deploy(service, "v43")
        kills = ["authorisation"] if hold.exists() else chance.sample(MOMENTS, 3)
        live_through(example, service, kills, chance)
        hold.unlink(missing_ok=True)

    assert example.states(services[0])[0] == "in-doubt"
    for service in services:
        if idempotent:
            eventually(lambda s=service: "done" in example.states(s))
            assert example.rollbacks(service)[0] == 1
        else:
            told = f"paged action.in_doubt ManyErrors/{service}/"
            for_a_lease(
                lambda s=service, t=told: example.states(s) == ["done"] or example.printed(t)
            )
            possible = {"done": [(1, 0)], "in-doubt": [(0, 0), (1, 0)]}
            (state,) = example.states(service)
            assert example.rollbacks(service) in possible[state]
        print(service, example.states(service), example.rollbacks(service))


def live_through(example, service, kills, chance):
    """Takes one incident to its authorisation, and kills `up` after each of those moments."""

    def has(kind):
        status = example.status(service)
        return status and any(each.kind == kind for each in example.ledger.history(status.event))

    for moment in MOMENTS:
        if moment == "resolution":
            event = example.status(service).event
            eventually(lambda e=event: not example.ledger.status(e).silent)
            example.ledger.resolve(event, accept="metrics", reason="Seen.", by="on-call")
        eventually(lambda kind=moment: kind == "alert" or has(kind))
        if moment in kills:
            time.sleep(chance.uniform(0, 2 if moment == "alert" else 0.03))
            example.up.kill()
            example.up.wait()
            example.start_up()


def for_a_lease(condition):
    """A notice that was on its way when `up` was killed is sent again after a minute."""
    try:
        eventually(condition)
    except AssertionError:
        eventually(condition)
