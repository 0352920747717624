"""Two companies that share a room, one that does not, and detectors that need no model."""

from cowitness.memory.detection import Judgement, RuleJudge

TWELFTH, NINETEENTH, THIRTIETH = (f"The pilot launches on {day} March." for day in (12, 19, 30))


def enroll_companies(ledger):
    ledger.enroll("alice", "amir", org="acme")
    ledger.enroll("ann", org="acme", human=True)
    ledger.enroll("bob", "bea", org="globex")
    ledger.enroll("gus", org="globex", human=True)
    ledger.enroll("olga", org="outside", human=True, roles=["witness", "resolver", "actor"])
    return ledger


def open_pilot(memory):
    memory.create_room("pilot", orgs=["acme", "globex"], by="alice")
    return memory


def disagree(memory, **options):
    """Alice's memory, bob's, and the id of their conflict."""
    first = memory.add(TWELFTH, room="pilot", by="alice", **options)
    second = memory.add(NINETEENTH, room="pilot", by="bob", **options)
    return first.id, second.id, "-".join(sorted([first.id, second.id]))


def ids(views):
    return [each.id for each in views]


class SlowJudge:
    """Stands for a model: it is not the built-in rules, so no write may wait for it."""

    name, version = "house", "7"

    def __init__(self, fails_on=None):
        self.asked, self.fails_on = [], fails_on

    def compare(self, a, b) -> Judgement:
        self.asked.append((a, b))
        if self.fails_on and self.fails_on in a + b:
            raise RuntimeError(f"cannot judge {a} {b}")
        return RuleJudge().compare(a, b)


class TopicEmbedder:
    """Places a text by the topics that its words belong to."""

    name, dimensions, floor = "topics", 16, 0.5
    TOPICS = (("pilot", "trial"), ("budget", "money"), ("dog", "hound"))

    def embed(self, texts):
        found = [[float(any(w in text for w in words)) for words in self.TOPICS] for text in texts]
        return [[*row, float(not any(row)), *[0.0] * 12] for row in found]
