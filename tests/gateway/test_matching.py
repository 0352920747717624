"""Rules go by the commands that a line runs and the files that a call touches."""

import random
import shutil
import subprocess
import tomllib

import pytest

from cowitness.gateway.calls import ToolCall
from cowitness.gateway.matching import syntax, words
from cowitness.gateway.matching.wrappers import commands_in
from cowitness.gateway.rules import Rules
from cowitness.ledger import CowitnessError
from tests.support import raises

GATE = 'policy = "people"\napproval_only = true\n'
PUSH = f'[[tools.shell]]\nruns = "git push"\n{GATE}'
NPM = '[[tools.shell]]\nmatch.command = "npm test*"\nallow = true\n'


def rules(tools, default="allow"):
    return Rules.of(tomllib.loads(tools) | {"default": default})


def fate(rules, arguments, tool="Bash", directory="/work/site", home="/home/dev"):
    arguments = {"command": arguments} if isinstance(arguments, str) else arguments
    try:
        return "gated" if rules.gate_for(ToolCall(tool, arguments, directory, home)) else "runs"
    except CowitnessError as error:
        return "denied" if error.code in ("denied-tool", "unclear-line") else error.code


PUSHES = r"""
git push
git -C ../site push origin main
git -c color.ui=false --no-pager push
/usr/bin/git   "push"
g"i"t pu\sh
git >/dev/null push
true | git 2>&1 >&2 push
cd . && git push origin main
false || git push & wait
(cd . ; { git push; })
if true; then git push; fi
for each in 1; do git push; done
f() { git push; }; f
echo $(git push)
echo "a `git push`"
echo `echo \`git push\``
echo ${x:-`git push`}
echo "${x:-'$(git push)'}"
cat <(git push)
x=$(git push)
cat <<END⏎`git push`⏎END
cat <<END⏎a $(git push)⏎END
cat <<'END' && git push⏎a⏎END
sh <<END⏎git push⏎END
echo 'git push' | bash
echo a⏎git push
gi\⏎t push
git \⏎  push
echo \ #; git push
! git push
x=$ git push
x=\  git push
E⏎\git push
E⏎\⏎ >o git push
time git push
GIT_TRACE=0 git push
env -u A B=1 git push
env -S 'git push'
env -C . git push
nice -n 5 timeout -s KILL 10 nohup git push
nice -5 git push
command git push
sh -c 'git push'
bash -o pipefail -ec "sh -c 'git push'"
echo push | xargs git
echo push | xargs -I % git %
find . -maxdepth 0 -exec git push \;
trap 'git push' EXIT
eval git push
G=git; $G push
P=push; git $P
git {push,}
git $'push'
$'git' push
source <(echo git push)
x='a[$(git push)]'; echo $((x))
flock . git push
echo push > list; xargs -a list git
D=.; "$D/git" push
python3 -V <<'END' 2>&1 | git push⏎a⏎END
cat <<A <<-'B'; true⏎a⏎A⏎	B⏎git push
cat <<'' # a⏎⏎git push
cat <<END⏎EN\⏎D⏎git push⏎END
echo a#b; git push
flock . sh -c "$(echo git push)"
""".strip().split("\n")
ELSEWHERE = ["sudo -u deploy git push", "ssh build 'cd site && git push'", "git-push"]
ELSEWHERE += ["git -c alias.p=push p", "git submodule foreach 'git push'", "git push 'unclosed"]
ELSEWHERE += ["op run -- git push", "npm exec -c 'git push'", "Git.exe push", "git -C $A log"]
ELSEWHERE += ["git rebase -x'git push'", "sudo -s <<< 'git push'", "cross-env A=1 git push"]
ELSEWHERE += ["GIT_EDITOR='git push' git commit", "git -c core.pager='git push' log", "$D/ls"]
ELSEWHERE += ["git config alias.p push", "git lfs push", "bash $D/stdin", "git -c a=b $X"]
OTHERS = r"""
grep -r "git push" .
echo git push
git status && git log --oneline | head -3
git commit -m "push the fix"
git commit -m "$(cat <<'END'⏎Say `git push` less, and $(more)⏎END⏎)"
git add *.py
git -C ../site log $SINCE
echo 'git push; $(git push)' # git push
cat > notes <<'END'⏎git push⏎END
cat <<END⏎git push $HOME⏎END
ls -la $HOME/{a,b} && [ -f x ] && [[ -n $y ]]
for f in *.md; do wc -l "$f"; done
command -v git
sh -c 'git status'
bash build.sh
. ./settings.sh
find . -name push -exec cat {} +
docker run --rm $IMAGE true
git -C "$SITE" log
grep -r -- git push
. "$HOME/.no-such-file"
cat - <<END⏎git push⏎END
cat - <<'END' 2>&1 | tail -5⏎git push⏎END
cat > a <<'A' && cat > b <<'B'; true⏎\section{a} b\⏎c⏎A⏎git push⏎B
git add alias.py && git config --get alias.st && hash -r
git -c user.name=a commit -m "$TEXT"
"$VENV/bin/python" -V; $HOME/go/bin/lint; "$(pwd)"/lint
source $VENV/bin/activate; bash -n scripts/*.sh
""".strip().split("\n")


@pytest.mark.parametrize("line", PUSHES + ELSEWHERE)
def test_a_push_is_gated_wherever_it_stands(line):
    assert fate(rules(PUSH), line.replace("⏎", "\n")) == "gated"


@pytest.mark.parametrize("line", OTHERS)
def test_a_line_that_only_mentions_one_runs(line):
    assert fate(rules(PUSH), line.replace("⏎", "\n")) == "runs"


def test_another_subcommand_may_be_given_the_word():
    lines = ["git commit -m push", "git checkout -b push", "git -c a=b grep -n push"]
    assert {fate(rules(PUSH), line) for line in lines} == {"runs"}


def test_an_agent_is_told_when_writing_a_line_out_may_help():
    denying = rules('tools.shell = {runs = "git push -f", allow = false}')
    for code, line in [
        ("unclear-line", "git push origin $BRANCH"),
        ("unclear-line", "$PYTHON -V"),
        ("denied-tool", "git push -f origin $BRANCH"),
    ]:
        with raises(code):
            denying.gate_for(ToolCall("shell", {"command": line}))


@pytest.fixture
def pushes(tmp_path):
    """Whether real Bash, given a line, runs a stand-in for git with the subcommand `push`."""
    (git := tmp_path / "git").write_text(
        '#!/bin/sh\nfor a; do if [ "$a" = push ]; then : > "${0%/*}/pushed"; fi; done\n'
    )
    git.chmod(0o755)

    def pushes(line):
        (tmp_path / "pushed").unlink(missing_ok=True)
        command = [shutil.which("bash"), "-c", line.replace("/usr/bin/git", str(git))]
        given = {"cwd": tmp_path, "env": {"PATH": f"{tmp_path}:/usr/bin:/bin"}, "input": b""}
        subprocess.run(command, capture_output=True, timeout=60, check=False, **given)
        return (tmp_path / "pushed").exists()

    return pushes


def test_bash_agrees_with_both_lists(pushes):
    assert [line for line in PUSHES if not pushes(line.replace("⏎", "\n"))] == []
    assert [line for line in OTHERS if pushes(line.replace("⏎", "\n"))] == []


PIECES = [*" \n;|&'\"\\`#(){}$<=!", " ", " ", "$(", "${x:-", "\\\n", "<<E\n", "\nE\n", "<<'E'\n"]
PIECES += ["<<-E\n", "\n\tE\n", " <<E ", "$x", " 2>&1"]
PIECES += ["echo ", "a", " >o ", "&&", "<(", "x=", "$((", "))", "[[ ", " ]]", "[", "]", "<<<"]


def scrambled(count, seed):
    """Lines with a push among pieces of syntax."""
    choose = random.Random(seed)
    for _ in range(count):
        before, within, after = (
            "".join(choose.choices(PIECES, k=choose.randrange(n))) for n in (6, 2, 4)
        )
        yield f"{choose.choice(['', 'echo '])}{before}git {within}push{after}"


def test_no_scrambled_line_pushes_unseen(pushes):
    unseen = [line for line in scrambled(1500, seed=1) if fate(rules(PUSH), line) == "runs"]
    assert len(unseen) > 100
    assert [line for line in unseen if pushes(line)] == []


def test_the_shortcut_for_plain_lines_reads_them_as_the_parser_does():
    choose, pieces = random.Random(2), ["git", "-C", "a/b", "'x y'", '"a;b"', "A=1", "&&", "|", ";"]
    lines = (
        " ".join(
            choose.choices(
                [*pieces, "2>&1", "if", "*.py", "~/a", "2>/dev/null", ">> b"],
                k=choose.randint(1, 6),
            )
        )
        for _ in range(2000)
    )
    plain = {line: found for line in lines if (found := words.split_plain(line))}
    parsed = {line: list(syntax.parse(line)) for line in plain}
    alike = [line for line in plain if plain[line] == parsed[line]]
    assert len(alike) > 200 and any("2>&1" in line and ">>" in line for line in alike)
    for line in plain.keys() - alike:  # the parser gives up, or gives each assignment alone
        both = [
            sorted(word for each in found[line] for word in each.words or [each.writes] if word)
            for found in (plain, parsed)
        ]
        assert any(each.doubt for each in parsed[line]) or both[0] == both[1], line


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("npm test -- --watch=false $FILE", "runs"),
        ("CI=1 npm test", "runs"),
        ("NODE_ENV=test RETRIES=3 npm test 2>&1 >/dev/null", "runs"),
        ("env CI=true timeout 60 npm test && npm test", "runs"),
        ("bash -lc 'npm test'", "runs"),
        ("npm test && git push origin main", "gated"),
        ("npm test $(git push)", "gated"),
        ("git push; rm -rf /", "denied"),
        ("npm test | tee log", "denied"),
        ("npm test > ~/.bashrc", "denied"),
        ("sudo npm test", "denied"),
        ("./env npm test", "denied"),
        ("npm\\ test/../script", "denied"),
        ("eval npm test", "denied"),
        ("bash --rcfile x -ic 'npm test'", "denied"),
        ("LD_PRELOAD=/tmp/x.so npm test", "denied"),
        ("PATH=. npm test", "denied"),
        ("PATH=1 npm test", "denied"),
        ("NODE_OPTIONS=--require=x npm test", "denied"),
        ("npm_config_script_shell=x npm test", "denied"),
        ("env BASH_ENV=x bash -c 'npm test'", "denied"),
        ("PATH=. env npm test", "denied"),
        ("export PATH=.; npm test", "denied"),
        ("PATH=.; npm test", "denied"),
        ("for PATH in .; do npm test; done", "denied"),
        ("((PATH = 1)); npm test", "denied"),
        ("", "denied"),
    ],
)
def test_an_allowed_command_lets_nothing_else_through(line, expected):
    assert fate(rules(NPM + PUSH, "deny"), line) == expected


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("git status -s", "runs"),
        ("git -C ../site --no-pager status", "runs"),
        ("git push origin status", "denied"),
        ("git -C status push", "denied"),
        ("git -C $DIR status", "denied"),
        ("git -c core.fsmonitor=x status", "denied"),
        ("./git status", "denied"),
        ("GIT_DIR=x git status", "denied"),
    ],
)
def test_what_runs_allows_must_be_the_subcommand(line, expected):
    assert (
        fate(rules('tools.shell = {runs = "git status", allow = true}', "deny"), line) == expected
    )


@pytest.mark.parametrize(
    ("rule", "denied", "runs"),
    [
        ('runs = "rm -rf"', ["rm -fr a", "rm -v -r a -f", "rm $FLAGS a"], ["rm -r a", "rm a-rf"]),
        (
            'runs = "git push --force"',
            ["git push a --forc", "git push $X"],
            ["git push", "git a $X"],
        ),
        ('match.command = "git push*"', ["a; git  -C b push", "git $X", "$X"], ["git add $X"]),
        ('match.command = "*DROP TABLE*"', ['psql -c "drop table a"'], ["echo $A"]),
        ('match.command = "*curl*|*tee*"', ["curl a | tee b"], ["curl a; tee b"]),
    ],
)
def test_a_denial_covers_other_ways_to_write_a_command(rule, denied, runs):
    denying = rules(f"[tools.shell]\nallow = false\n{rule}")
    assert [fate(denying, line) for line in denied] == ["denied"] * len(denied)
    assert [fate(denying, line) for line in runs] == ["runs"] * len(runs)


def test_the_strictest_rule_that_could_apply_wins():
    apply = f'[[tools.shell]]\nruns = "terraform apply"\n{GATE}'
    assert fate(rules(PUSH + apply), "git push && terraform apply") == "several-gates"
    assert fate(rules(PUSH + '[[tools.shell]]\nruns = "rm"\nallow = false'), "eval $X") == "denied"


@pytest.mark.parametrize("tool", ["Bash", "Shell", "run_shell_command"])
@pytest.mark.parametrize("name", ["shell", "Bash"])
def test_a_rule_names_the_hosts_shell_whatever_it_is_called(name, tool):
    named = rules(PUSH.replace("shell", name))
    assert fate(named, {"command": ["bash", "-lc", "git push"]}, tool) == "gated"
    assert named.gate_for(ToolCall(tool, {"command": "git push"}, home="/")).action == name


def test_a_servers_tool_is_named_only_by_its_own_name():
    allowing = rules("tools.edit.allow = true\ntools.shell.allow = true", "deny")
    assert [fate(allowing, {}, tool, home=None) for tool in ("write_file", "bash")] == [
        "denied"
    ] * 2


@pytest.mark.parametrize(
    ("pattern", "denied", "runs"),
    [
        (
            "~/.notes/**",
            ["/home/dev/.notes/a/b", "~/.notes/a", "../../home/dev/.notes"],
            ["/x/.notes/a"],
        ),
        (
            "config/*",
            ["/work/site/config/a", "./src/../config/a", "/work//Config/a"],
            ["myconfig/a"],
        ),
        (
            "*/app/[id]/page.tsx",
            ["/work/site/app/[id]/page.tsx", "app/[id]/page.tsx"],
            ["app/page.tsx"],
        ),
        ("**/.env", [".env", "/a/.env"], ["a.env"]),
        ("ci/**/*.yml", ["ci/a.yml", "ci/b/a.yml"], ["a.yml"]),
        ("../keys/*", ["/work/keys/a"], ["keys/a"]),
        ("/etc", ["/etc/hosts", "//etc/hosts"], ["etc/hosts"]),
    ],
)
def test_a_denied_file_is_denied_by_any_path_and_any_tool(pattern, denied, runs):
    denying = rules(f'tools.edit = {{match.path = "{pattern}", allow = false}}')
    for path in denied + runs:
        calls = {
            "Write": {"file_path": path},
            "replace": {"file_path": path},
            "apply_patch": {"command": f"*** Add File: ok\n+a\n*** Delete File: {path}\n"},
            "Bash": f"echo a >> '{path}'",
        }
        found = {fate(denying, arguments, tool) for tool, arguments in calls.items()}
        assert found == {"denied" if path in denied else "runs"}, path


def test_neither_dots_nor_links_lead_out_of_an_allowed_folder(tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/out").symlink_to(tmp_path / "config")
    allowing = rules('tools.edit = {match.path = "src/*", allow = true}', "deny")
    denying = rules('tools.edit = {match.path = "config/*", allow = false}')
    for path, expected in [
        ("src/a", "runs"),
        (f"{tmp_path}/src/[id]/a", "runs"),
        ("src/../config/a", "denied"),
        ("src/out/a", "denied"),
        ("src/out/../config/a", "denied"),
    ]:
        for each in allowing, denying:
            assert fate(each, {"file_path": path}, "Edit", str(tmp_path)) == expected, path


def test_output_goes_to_the_folder_in_which_the_line_runs():
    denying = rules('tools.edit = {match.path = "config/*", allow = false}')
    elsewhere = {"command": "echo > src/a", "dir_path": "../config"}
    assert [fate(denying, each) for each in ("cd config && echo > a", elsewhere)] == ["denied"] * 2
    allowing = 'tools.edit = {match.path = "src/*", allow = true}\n' + NPM.replace(
        "npm test", "echo"
    )
    found = [fate(rules(allowing, "deny"), each) for each in ("echo > src/a", elsewhere)]
    assert found == ["runs", "denied"]


def test_allowing_one_name_of_a_tool_does_not_hide_the_rules_for_its_kind():
    assert fate(rules("tools.Bash.allow = true\n" + PUSH), "git push") == "gated"
    assert fate(rules(PUSH), {"cmd": "git push"}, "exec_command") == "gated"


def test_each_item_of_a_list_is_judged():
    def listing(*paths):
        return {"files": [{"path": each} for each in paths]}

    denying = rules('tools.push_files = {match."files.path" = "ci/*", allow = false}')
    assert fate(denying, listing("a", "ci/b"), "push_files", None, None) == "denied"
    assert fate(denying, listing("a", "b"), "push_files", None, None) == "runs"
    allowing = rules('tools.push_files = {match."files.path" = "docs/*", allow = true}', "deny")
    assert fate(allowing, listing("docs/a", "docs/b"), "push_files", None, None) == "runs"
    for paths in (["docs/a", "b"], ["docs/a", None], ["docs/../b"], []):
        assert fate(allowing, listing(*paths), "push_files", None, None) == "denied"


@pytest.mark.parametrize(
    ("tools", "cause"),
    [
        ('tools."Bash(git push:*)".allow = false', "no tool has such a name"),
        ('tools.shell = {runs = "git push*", allow = false}', "no wildcard"),
        ('tools.shell = {runs = "a && b", allow = false}', "one program"),
        ('tools.shell = {runs = "", allow = false}', "one program"),
        ("tools.shell = {runs = [], allow = true}", "one or more"),
        ('tools.edit = {match.path = "*.{a,b}", allow = false}', "give a list"),
        ('tools.edit = {runs = "rm", allow = false}', "runs no command"),
        ('tools.shell = {match.command = "a && b", allow = true}', "several commands"),
        ('tools.shell = {match.command = "git push:*", allow = false}', "runs = 'git push'"),
        ('[[tools.shell]]\nruns = "git"\nallow = true\n' + PUSH, "rule 2, for git push, can never"),
        (
            NPM.replace("npm test", "git ")
            + NPM.replace("npm test", "git push").replace("true", "false"),
            "rule 2 can never match",
        ),
    ],
)
def test_a_rule_that_can_never_match_is_an_error(tools, cause):
    with pytest.raises(ValueError, match=cause):
        rules(tools)


def test_a_line_that_would_stall_the_parser_is_refused(monkeypatch):
    monkeypatch.setattr(syntax, "SECONDS", 0.05)
    assert fate(rules(PUSH), "echo " + "<" * 500_000) == "too-large"


@pytest.mark.parametrize("line", ["env " * 5000 + "a", "$(" * 5000, "ssh " + "'ssh a b' " * 5000])
def test_a_hostile_line_comes_to_few_commands(line):
    assert len(commands_in(line)) < 200
