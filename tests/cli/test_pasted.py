"""Checkpoints, claims and policies as they come out of a chat, a ticket or a terminal."""

from pathlib import Path

import pytest

SETUP = ("init", "enroll a b")
PASTED = {
    "trailing spaces": lambda text: text.replace("\n", " \t\r\n"),
    "indented": lambda text: "\n  " + text.replace("\n", "\n  "),
    "fenced": lambda text: f"\n```text\n{text}```\n",
    "fenced with tildes": lambda text: f"~~~~ \n{text}\n~~~~",
}


@pytest.mark.parametrize("paste", PASTED.values(), ids=PASTED)
def test_what_is_pasted_means_what_was_copied(cli, opened, paste):
    Path("policy.toml").write_text(paste('name = "p"\nrule = "unanimous"\n'))
    cli("policy add policy.toml")
    cli("open e --witness a --witness b --policy p")
    Path("claim.json").write_text(paste('{"v": "```"}\n'))
    cli("attest e --as a --claim @claim.json")
    cli("attest e --as b --claim", paste('{"v": "```"}\n'))
    assert "CONSENSUS_REACHED" in cli("status e").out
    Path("kept").write_text(paste(cli("checkpoint").out))
    assert "holds all" in cli("compare-checkpoint kept").out
    cli("verify --since kept")


def test_a_fence_among_other_words_is_named(cli, opened):
    Path("claim.json").write_text('Here it is:\n```json\n{"v": 1}\n```')
    assert "code fence" in cli("attest e --as a --claim @claim.json", code=2).err
