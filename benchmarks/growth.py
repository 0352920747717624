"""The same work at a small size and at a large one, or with a feature and without.

Times are CPU time, and the two sides of each ratio take turns.
"""

import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack
from datetime import timedelta
from functools import partial
from itertools import count, islice

from benchmarks import workload
from benchmarks.rows import compared, megabytes, milliseconds
from cowitness.consensus import ConsensusPolicy
from cowitness.ledger import Evidence, Ledger
from cowitness.ledger.results.search import EventFilter
from cowitness.ledger.session import PAGE
from cowitness.signing.keys import PrivateKey
from tests.serving import ServerProcess
from tests.support import COWITNESS

MIB = 2**20
# A process's peak starts from its parent's, so the parent must be small.
USAGE = """
import json, resource, subprocess, sys
done = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
if done.returncode:
    sys.exit(done.stderr)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(json.dumps([used.ru_utime + used.ru_stime, used.ru_maxrss]))
"""

_numbers = count()


def command(*words):
    """Runs `cowitness`, and returns its CPU time and its peak memory in MB."""
    words = [str(word).replace("{n}", str(next(_numbers))) for word in words]
    seconds, peak = json.loads(
        subprocess.check_output([sys.executable, "-c", USAGE, *COWITNESS, *words])
    )
    return seconds, peak / (MIB if sys.platform == "darwin" else 1024)


def cpu(work, *arguments):
    start = time.process_time()
    work(*arguments)
    return time.process_time() - start


def in_turns(options, measure, large, small):
    """The figures of each side, one for each repeat."""
    turns = [(measure(large), measure(small)) for _ in range(options.repeats)]
    return zip(*turns, strict=True)


def principals(folder, options):
    os.environ["XDG_CACHE_HOME"] = str(folder / "cache")
    with ExitStack() as stack:
        local, remote = [], []
        for size in (10_000, 10):
            place, keys = folder / str(size), folder / f"{size}-keys"
            workload.new_ledger(place).close()
            signers = {f"agent-{n}": PrivateKey.generate() for n in range(size - 4)}
            with Ledger(place, signers=signers) as ledger:
                ledger.enroll(*signers)
                ledger.open("known", ["probe"])
                ledger.attest("known", {"up": True}, by="probe")
            local.append(["--ledger", place])
            url = stack.enter_context(ServerProcess(place, keys)).url
            remote.append(["--ledger", url, "--keys", keys])
        for how, places in (("local", local), ("remote", remote)):
            os.environ["XDG_CACHE_HOME"] = str(folder / f"cache-{how}")
            cold = [[command("status", "known", *place)[0]] for place in places]
            work = f"A user's first command with 10,000 principals, {how}"
            yield compared(work, cold[0], "with 10", cold[1], unit=milliseconds)
            for words in (
                ["status", "known"],
                ["open", "event-{n}", "--witness", "probe"],
                ["prove", "known"],
                ["enroll", "new-{n}"],
            ):
                ours, theirs = in_turns(options, lambda at, w=words: command(*w, *at)[0], *places)
                work = f"`{words[0]}` with 10,000 principals, {how}"
                yield compared(work, ours, "with 10", theirs, unit=milliseconds)


def _settled(place, events):
    """It ends with a page of pending events, which alone have their prefix and their label."""
    ledger = workload.new_ledger(place)
    for first in range(0, events, 300):
        with ledger.batch() as batch:
            workload.play(batch, min(300, events - first))
    with ledger.batch() as batch:
        for number in range(PAGE):
            batch.open(f"waiting-{number}", workload.WITNESSES, labels={"env": "prod"})
    return ledger


def _page(found):
    assert len(list(islice(found, PAGE))) == PAGE


def searching(folder, options):
    """The large ledger has about `--entries`."""
    size = options.entries // workload.ENTRIES
    with _settled(folder / "large", size) as large, _settled(folder / "small", 300) as small:

        def events(ledger, **given):
            return ledger.events(where=EventFilter(**given))

        def middle(ledger):
            return next(ledger.events(start=ledger.status("waiting-0").index // 2)).opened

        since = {ledger: middle(ledger) for ledger in (large, small)}
        pages = {
            "`awaiting`": lambda each: each.awaiting(by="probe"),
            "`awaiting --undecided`": lambda each: each.awaiting(undecided=True, by="probe"),
            "a rare prefix": partial(events, prefix="waiting-"),
            "a common prefix and a witness": partial(events, prefix="incident-", witness="logs"),
            "a rare label and a common policy": partial(
                events, labels={"env": "prod"}, policy="majority"
            ),
            "a stretch of time": lambda each: events(each, since=since[each], until=timedelta()),
            "the newest": lambda each: each.events(newest_first=True),
        }
        for name, find in pages.items():
            ours, theirs = in_turns(
                options, lambda at, f=find: cpu(lambda: _page(f(at))), large, small
            )
            work = f"A page of {name}, among {size:,} settled events"
            yield compared(work, ours, "among 300", theirs, unit=milliseconds)


def output(folder, options):
    """Thirty disputes of two witnesses. The output is their evidence, or a field of their claim."""
    for part in ("evidence", "claim"):
        places = []
        for size in (MIB, MIB // 10):
            places.append(folder / f"{part}-{size}")
            with workload.new_ledger(places[-1]) as ledger, ledger.batch() as batch:
                for event in (f"incident-{number}" for number in range(30)):
                    batch.open(event, workload.WITNESSES[:2])
                    for name in workload.WITNESSES[:2]:
                        text = os.urandom(size // 2).hex()
                        claim = {"primary": name} | ({"output": text} if part == "claim" else {})
                        cited = [Evidence(output=text)] if part == "evidence" else []
                        batch.attest(event, claim, evidence=cited, by=name)
        for words in (["events"], ["disputes"], ["events", "--json"]):
            runs = in_turns(options, lambda at, w=words: command(*w, "--ledger", at), *places)
            ours, theirs = (list(zip(*side, strict=True)) for side in runs)
            work = f"`{' '.join(words)}` with 1 MiB of output in each {part}"
            yield compared(work, ours[0], "with 0.1 MiB", theirs[0], unit=milliseconds)
            yield compared("Its memory", ours[1], "with 0.1 MiB", theirs[1], unit=megabytes)


def rules(folder, options):
    with Ledger.init(folder / "ledger") as ledger:
        names = [f"agent-{number}" for number in range(100)]
        ledger.enroll(*names)
        ledger.add_policy(ConsensusPolicy(name="by-field", compare="fields"))
        for name, more in (("near", {"within": "5%"}), ("exact", {})):
            fields = {"lag": {"type": "number", **more}}
            ledger.add_policy(ConsensusPolicy(name=name, compare="fields", fields=fields))

        def event(policy, claims):
            ledger.open(name := f"event-{next(_numbers)}", list(claims), policy=policy)
            for witness, claim in claims.items():
                ledger.attest(name, claim, by=witness)
            return name

        def by_field(witnesses):
            return {name: {f"{name}-{n}": n for n in range(10)} for name in names[:witnesses]}

        events = {size: event("by-field", by_field(size)) for size in (100, 10)}
        ours, theirs = in_turns(options, lambda n: cpu(ledger.status, events[n]) / n, 100, 10)
        work = "Status by field, for each of 100 witnesses with 10 fields of their own"
        yield compared(work, ours, "for each of 10", theirs, unit=milliseconds)
        ours, theirs = in_turns(options, lambda n: cpu(event, "by-field", by_field(n)) / n, 100, 10)
        yield compared("Each one's testimony", ours, "each of 10", theirs, unit=milliseconds)

        def play(policy):
            for _ in range(50):
                ledger.status(
                    event(policy, {n: {"lag": 100 + at} for at, n in enumerate(names[:3])})
                )

        ours, theirs = in_turns(options, lambda policy: cpu(play, policy) / 50, "near", "exact")
        work = "An event of three values with a tolerance, and its status"
        yield compared(work, ours, "without one", theirs, unit=milliseconds)
