import pytest
from hypothesis import HealthCheck, settings

from tests.support import LONG, ROOT, absent

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=2000 if LONG else 100,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The public test data, which is kept beside the checkout."""
    data = ROOT.parent / "shared" / "data"
    if not data.is_dir():
        absent("the public test data is not in ../shared/data")
    return data
