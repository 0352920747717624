import pytest

from cowitness.common.errors import CowitnessError
from cowitness.memory.detection import MiniLMEmbedder, SemanticJudge
from tests.support import absent, require


def _or_absent(use):
    try:
        use()
    except CowitnessError as error:
        if error.code not in ("missing-extra", "model-unavailable"):
            raise
        absent(error.message)


@pytest.fixture(scope="module")
def embedder():
    """On one thread, since on a busy machine more only wait for each other."""
    require("numpy", "threadpoolctl")
    import numpy  # noqa: F401 (only a library that is loaded can be limited)
    from threadpoolctl import threadpool_limits

    embedder = MiniLMEmbedder()
    with threadpool_limits(1):
        _or_absent(lambda: embedder.embed(["ready"]))
        yield embedder


@pytest.fixture(scope="session")
def semantic():
    judge = SemanticJudge()
    _or_absent(lambda: judge.compare("The vendor was punctual.", "The vendor missed the deadline."))
    return judge
