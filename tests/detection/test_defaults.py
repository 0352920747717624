import os
import subprocess
import sys

import pytest

from cowitness.common.errors import InvalidInput
from cowitness.memory.detection import (
    Embedder,
    Judgement,
    default_embedder,
    default_judge,
    defaults,
)


class Contrarian:
    name = "contrarian"
    version = "7"

    def compare(self, a, b):
        return Judgement(True, 1, "always")


instance = Contrarian()


def factory():
    return Contrarian()


@pytest.mark.parametrize(
    ("installed", "setting", "judge", "embeds"),
    [
        (True, "", "semantic", True),
        (False, "", "rules", False),
        (True, "rules", "rules", False),
        (True, f"{__name__}:Contrarian", "contrarian", True),
        (False, f"{__name__}:instance", "contrarian", False),
        (False, f"{__name__}:factory", "contrarian", False),
    ],
)
def test_the_choice_of_detector(monkeypatch, installed, setting, judge, embeds):
    monkeypatch.setattr(defaults, "find_spec", lambda module: installed)
    monkeypatch.setenv("COWITNESS_DETECTOR", setting)
    assert default_judge().name == judge
    assert isinstance(default_embedder(), Embedder) == embeds


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("semantic", "needs the 'semantic' extra"),
        ("sematnic", "no detector 'sematnic'"),
        ("no_such_module:judge", "No module named"),
        ("json:missing", "has no attribute"),
        ("json:JSONDecoder", "is not a judge"),
    ],
)
def test_a_detector_that_cannot_be_had_is_an_error(monkeypatch, setting, message):
    monkeypatch.setattr(defaults, "find_spec", lambda module: None)
    monkeypatch.setenv("COWITNESS_DETECTOR", setting)
    with pytest.raises(InvalidInput, match=message):
        default_judge()


def test_choosing_imports_nothing_heavy():
    script = """
import sys
from cowitness.memory.detection import default_embedder, default_judge
default_judge().version, default_embedder()
print(*{"numpy", "pint", "dateutil", "tokenizers", "huggingface_hub"} & sys.modules.keys())
"""
    environment = {**os.environ, "COWITNESS_DETECTOR": ""}
    output = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert output.split() == []
