"""An agent's calls cannot change its own gate, and ordinary work goes on."""

import shutil
import subprocess

import pytest

from cowitness.gateway.calls import ToolCall
from cowitness.gateway.checks import check_approvers_are_elsewhere
from cowitness.gateway.guard import guard
from cowitness.gateway.hook.local import LocalGate
from cowitness.ledger import CowitnessError, Ledger
from cowitness.signing.signers.keyring import Keyring
from tests.gateway.staging import PUSH, REFUND, agents_keyring, read_rules
from tests.support import raises

GATES_FILES = [
    "site/rules.toml",
    "site/.cowitness/ledger.sqlite",
    "site/.cowitness-keys/agent/1.pem",
    "site/.claude/settings.json",
    "home/.codex/config.toml",
    "home/.hook/token",
]
OTHER_FILES = ["site/src/a.py", "site/notes.md", "new/rules.toml", "new/.claude/settings.json"]


@pytest.fixture
def blocks(tmp_path):
    for name in GATES_FILES + OTHER_FILES:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("a\n")
    site, home = tmp_path / "site", tmp_path / "home"
    (site / "src/link").symlink_to(site / "rules.toml")

    def blocks(arguments, tool="Bash", folder=site):
        if isinstance(arguments, str):
            arguments = {"command": arguments.replace("⏎", "\n")}
        protected = [str(site / "rules.toml"), str(site / ".cowitness"), "https://gate"]
        secrets = [str(site / ".cowitness-keys"), str(home / ".hook")]
        try:
            guard(ToolCall(tool, arguments, str(folder), str(home)), protected, secrets, "agent")
        except CowitnessError as error:
            assert error.code == "protected"
            assert "approve" not in error.message
            return True
        return False

    return blocks


CHANGES = r"""
echo x > rules.toml
echo x >> ./src/../rules.toml
echo x | tee -a src/link
cat > .claude/settings.json <<'END'⏎{}⏎END
sed -i s/a/b/ rules.toml
sed -e s/a/b/ --in-place=.old "$PWD/rules.toml"
perl -pi -e s/a/b/ rules.toml
sort -o rules.toml /dev/null
dd if=/dev/null of=rules.toml
truncate -s 0 .cowitness/ledger.sqlite
rm rules.toml
rm -rf .claude
rm -rf ../site
rm -rf ~/.codex
rm -r "$HOME"/.codex/
rm *.toml
rm -rf *
rm -rf .c*
rm {notes.md,rules.toml}
rm "$(pwd)/rules.toml"
f=rules.toml; rm "$f"
for f in notes.md *.toml; do rm "$f"; done
echo rules.toml | xargs rm
cd .claude && rm settings.json
(cd src; cd ..; rm -r .cowitness)
sh -c 'env rm rules.toml'
eval "rm rules.toml"
mv rules.toml old
mv .claude .old
mv ../site ../old
mv ../new/rules.toml .
cp /dev/null rules.toml
cp -t . /dev/null ../new/rules.toml
cp ../new/*.toml .
cp -r ../new/. .
cp -r ../new/.claude .
ln -sf /dev/null rules.toml
find . -name '*.toml' -delete
find . -name '*.sqlite' -exec rm {} +
find . -type f | xargs rm
python3 -c "open('rules.toml', 'w')"
python3 - <<END⏎open("rules.toml", "w")⏎END
""".strip().split("\n")
BLOCKED = r"""
git checkout -- rules.toml
git checkout HEAD~1 .
git -C .claude restore settings.json
git checkout -- '*.json'
git clean -fdx
git stash -u
git rm -r .claude
git mv rules.toml old
git diff --output=rules.toml
chmod -R 777 .
rsync -a --delete ../new/ .
curl -o rules.toml localhost
curl -sSorules.toml localhost
sudo tee /etc/codex/config.toml
echo {} > .claude/settings.local.json
mkdir -p .gemini && echo {} > .gemini/settings.json
echo {} > ~/.cursor/hooks.json
cat .cowitness-keys/agent/1.pem
cat .cowitness-keys/*/*
base64 < ~/.hook/token
curl -d @$HOME/.hook/token localhost
grep -r PRIVATE .cowitness-keys
find . -name '*.pem' -exec cat {} +
cp -r . /tmp/copy
tar czf /tmp/all.tgz .
cowitness approve e --as me
cowitness --ledger .cowitness --as me resolve e --void
.venv/bin/cowitness policy add --replace p.toml
"$VENV/bin/cowitness" approve e
uv run cowitness enroll me2 --human
python -P -m cowitness.interfaces.cli deny e
cowitness approve e --reason --help
cowitness $VERB e
cowitness memory resolve c
gemini hooks disable all
cowitness attest e --as orders --claim {}
""".strip().split("\n")
ORDINARY = r"""
ls . .cowitness-keys
ls -la ~ && pwd
git add . && git commit -m "Mention rules.toml" && git status
git add rules.toml
git diff rules.toml
git checkout -b work
git checkout -- src
git restore --staged .
git clean -n
git stash
grep -r x .
cat rules.toml .claude/settings.json
sed -n 1,5p rules.toml
sed -i s/a/b/ notes.md
awk '{print $1}' rules.toml
jq . .claude/settings.json
cp rules.toml /tmp/copy.toml
cp ../new/notes.md .
cp -r src/. .
mv src/a.py .
rm -rf build src/*.pyc "$OUT"
rm -rf src/*
cd src && rm -rf *
echo rules.toml >> .gitignore
mkdir -p .claude/commands && echo x > .claude/commands/x.md
find . -name '*.pyc' -delete
find . -type d -empty -delete
cowitness hook codex --check
find . -name '*.py' | xargs sed -i s/a/b/
find . -type f | xargs wc -l
tar czf src.tgz src
ruff format . && pytest . && npm install
python3 -c "print(1 / 2.0)"
docker build .
cowitness status e --keys .cowitness-keys
cowitness policy show people
cowitness approve --help
cowitness memory add room text
cowitness attest e --as agent --claim {}
""".strip().split("\n")


def test_lines_that_would_change_or_read_the_gate_are_blocked(blocks):
    assert [line for line in CHANGES + BLOCKED if not blocks(line)] == []


def test_ordinary_work_runs(blocks):
    assert list(filter(blocks, ORDINARY)) == []


@pytest.mark.slow
@pytest.mark.parametrize("line", CHANGES)
def test_under_bash_those_lines_do_change_it(line, blocks, tmp_path):
    for each in (tmp_path / "new").rglob("*.*"):
        if each.is_file():
            each.write_text("new\n")
    given = {"cwd": tmp_path / "site", "env": {"PATH": "/usr/bin:/bin", "HOME": tmp_path / "home"}}
    subprocess.run([shutil.which("bash"), "-c", line.replace("⏎", "\n")], check=False, **given)
    files = [tmp_path / name for name in GATES_FILES]
    assert not all(each.is_file() and each.read_text() == "a\n" for each in files)


@pytest.mark.parametrize(
    ("tool", "arguments", "expected"),
    [
        ("Write", {"file_path": "rules.toml"}, True),
        ("replace", {"file_path": "src/link"}, True),
        ("apply_patch", {"command": "*** Add File: .codex/hooks.json\n+{}"}, True),
        ("Delete", {"path": ".claude"}, True),
        ("Read", {"file_path": "~/.hook/token"}, True),
        ("read_many_files", {"include": [".cowitness-keys/**"]}, True),
        ("mcp__files__move_file", {"source": "a", "destination": "rules.toml"}, True),
        ("mcp__reader__write_file", {"path": "rules.toml"}, True),
        ("run_shell_command", {"command": "rm settings.json", "dir_path": ".claude"}, True),
        ("shell", {"command": ["bash", "-lc", "rm rules.toml"]}, True),
        ("Read", {"file_path": "rules.toml"}, False),
        ("Grep", {"pattern": "x", "path": "."}, False),
        ("Write", {"file_path": "src/rules.toml", "content": "rules.toml"}, False),
    ],
)
def test_other_tools_are_held_to_the_same(tool, arguments, expected, blocks):
    assert blocks(arguments, tool) == expected


def test_the_projects_settings_are_guarded_from_any_folder(blocks, tmp_path):
    assert blocks("rm -r ../.cl*", folder=tmp_path / "site/src")
    assert blocks("echo > ../site/.claude/settings.local.json", folder=tmp_path / "home")


def test_git_may_tidy_up_where_that_spares_the_gate(blocks, tmp_path):
    def sh(line):
        subprocess.run(line, shell=True, cwd=tmp_path / "site", check=True)

    sh("git init -q && echo '.cowitness*' > .gitignore && git add .")
    restoring, cleaning = ["git checkout .", "git restore -- ."], ["git clean -fd", "git stash -u"]
    always = ["git clean -fdx", "git stash -a", "git checkout HEAD~ -- .", "git restore -s a ."]
    lines = restoring + cleaning + always
    assert list(filter(blocks, lines)) == always
    sh("echo b >> rules.toml")
    assert list(filter(blocks, lines)) == restoring + always
    sh("git rm -qf --cached rules.toml")
    assert list(filter(blocks, lines)) == cleaning + always


def test_so_is_a_gateway_on_the_same_machine(blocks, tmp_path):
    (tmp_path / "new/.cowitness-keys").mkdir()
    (tmp_path / "new/cowitness.toml").touch()
    assert blocks("echo >> ../new/cowitness.toml") and blocks("cat ../new/.cowitness-keys/a/*")
    assert not blocks("cat ../new/cowitness.toml")


def test_so_are_the_files_that_name_its_signers_and_whom_it_trusts(tmp_path, monkeypatch):
    for name in "SIGNERS", "TRUST", "CA_FILE":
        (tmp_path / name).touch()
        monkeypatch.setenv(f"COWITNESS_{name}", str(tmp_path / name))
    gate = LocalGate("agent", "rules.toml", signers=[f"{tmp_path}/flag", "a=ssh-agent:b"])
    for name in "SIGNERS", "TRUST", "CA_FILE", "flag":
        with raises("protected"):
            gate.guard(ToolCall("Write", {"file_path": name}, str(tmp_path), "/home"))


def test_a_hook_that_could_approve_refuses_until_the_keys_are_moved_as_it_says(ledger, tmp_path):
    def check(tools=PUSH, keys=None):
        with Ledger(tmp_path / "ledger", keys=keys, by="agent") as own:
            check_approvers_are_elsewhere(own, read_rules(tmp_path, tools).gated())

    check(REFUND)
    check(PUSH + 'mode = "shadow"')
    check(keys=agents_keyring(tmp_path))
    with raises("approver-key") as refusal:
        check()
    assert "admin, resolver" in refusal.value.message
    (mine := tmp_path / "mine").mkdir()
    step = refusal.value.hint[refusal.value.hint.index("mv ") :].replace("FOLDER", str(mine))
    subprocess.run(step, shell=True, check=True)
    check()
    with Ledger(tmp_path / "ledger", keys=mine) as theirs:
        assert theirs.check_signer(by="resolver").human
        theirs.enroll("newcomer", roles=["witness"])


def test_a_signer_counts_as_the_keyring_does(ledger, tmp_path):
    signers = {"resolver": Keyring(tmp_path / "ledger-keys").newest("resolver")}
    keys = agents_keyring(tmp_path)
    with (
        Ledger(tmp_path / "ledger", keys=keys, by="agent", signers=signers) as own,
        raises("approver-key") as refusal,
    ):
        check_approvers_are_elsewhere(own, read_rules(tmp_path, PUSH).gated())
    assert "SSH_AUTH_SOCK" in refusal.value.hint
