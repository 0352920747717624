from contextlib import closing

import pytest

from tests.signers.holders import Agent, Program, Token


def _fixture(kind):
    @pytest.fixture
    def made(tmp_path, monkeypatch):
        (folder := tmp_path / kind.__name__).mkdir(mode=0o700)
        with closing(kind(folder, monkeypatch)) as holder:
            yield holder

    return made


agent, token, program = map(_fixture, (Agent, Token, Program))


@pytest.fixture(params=["agent", "token", "program"])
def holder(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def settings(tmp_path, monkeypatch):
    """`settings("a=…")` writes the file that COWITNESS_SIGNERS names."""
    file = tmp_path / "signers"

    def write(*lines):
        (draft := tmp_path / "signers.new").write_text("".join(f"{line}\n" for line in lines))
        draft.chmod(0o600)
        return draft.replace(file)

    monkeypatch.setenv("COWITNESS_SIGNERS", str(write()))
    return write
