import pytest

from cowitness.memory.detection import MiniLMEmbedder, SemanticJudge
from cowitness.signing.errors import CowitnessError
from tests.support import absent


def _or_absent(use):
    try:
        use()
    except CowitnessError as error:
        if error.code not in ("missing-extra", "model-unavailable"):
            raise
        absent(error.message)


@pytest.fixture(scope="session")
def embedder():
    embedder = MiniLMEmbedder()
    _or_absent(lambda: embedder.embed(["ready"]))
    return embedder


@pytest.fixture(scope="session")
def semantic():
    judge = SemanticJudge()
    _or_absent(lambda: judge.compare("The vendor was punctual.", "The vendor missed the deadline."))
    return judge
