import subprocess
import sys

import pytest


@pytest.fixture
def cli(cli):
    for line in (
        "init",
        "enroll a b",
        "open e --witness a --witness b",
        """attest e --as a --claim '{"note": "\\u001b[2J"}'""",
    ):
        cli(line)
    return cli


def test_an_auditor_s_round(cli, tmp_path):
    (tmp_path / "key").write_text(cli("key show").out)
    (tmp_path / "earlier").write_text(cli("checkpoint --json").out)
    attested = cli("""attest e --as b --claim '{"note": "\\u001b[2J"}' --json""")
    (tmp_path / "receipt").write_text(attested.out)
    assert cli("export out --json").json["size"] == 8

    bare = cli("verify out").out
    assert "came from the ledger itself" in bare and "cannot be ruled out" in bare
    told = cli("verify out --trust key --since earlier --since receipt --state state").out
    assert "came from the ledger itself" not in told and "cannot be ruled out" not in told
    assert "1 CONSENSUS_REACHED" in told and "valid" not in told
    assert cli("verify --state state --json").json["resumed_at"] == 8

    cli("prove e -o proof")
    assert cli("prove e").out == (tmp_path / "proof").read_text()
    proven = cli("verify proof --trust key").out
    assert "e: CONSENSUS_REACHED" in proven and "\x1b" not in proven and "[2J" in proven
    assert cli("rebuild --json").json == {"size": 8}


def test_a_fault_in_what_is_audited_exits_with_1_and_bad_input_with_2(cli, tmp_path):
    cli("export out --redact")
    assert "redacted export" in cli("verify out").out
    cli("verify out --require-content", code=1)
    (bundle,) = tmp_path.glob("out/tile/entries/*/*")
    bundle.write_bytes(bundle.read_bytes().replace(b'"name":"b"', b'"name":"x"'))
    assert "Entry 2: " in cli("verify out", code=1).err
    assert '"index": 2' in cli("verify out --json", code=1).err
    cli(f"verify {bundle}", code=1)

    for name in ("junk", "out.tgz"):
        (tmp_path / name).write_text("hello\n")
    assert "Unpack it" in cli("verify out.tgz", code=2).err
    for line in (
        "verify nowhere",
        "verify out/checkpoint",
        "verify .cowitness",
        "verify --trust nowhere",
        "verify --trust junk",
        "verify --trust ''",
        "verify --since junk",
        "export out",
        "prove other",
    ):
        assert cli(line, code=2).err.startswith("error (")


def test_the_audit_is_not_loaded_with_the_ledger():
    script = "import sys, cowitness.ledger; print(*(m for m in sys.modules if '.audit.' in m))"
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert {name.rpartition(".")[2] for name in done.stdout.split()} <= {"findings"}


def test_a_cursor_skips_no_entry_between_pages(long, cli):
    line = f"log --ledger {long.export} --cursor cursor --json"
    assert [each["index"] for each in cli(line).lines] == [each.index for each in long.ledger.log()]
    assert cli(line).lines == []
