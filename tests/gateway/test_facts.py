"""An approval binds what will really run. These tests use real git, kubectl and OpenTofu."""

import asyncio
import hashlib
import json
import os
import shutil
import subprocess
import sys
import tomllib
from functools import partial

import pytest

from cowitness.consensus import ConsensusPolicy
from cowitness.gateway.calls import ToolCall
from cowitness.gateway.facts import probe
from cowitness.gateway.facts.gathering import gather, require_unchanged
from cowitness.gateway.facts.reading import RULE_SETS
from cowitness.gateway.gatekeeper import Gatekeeper
from cowitness.gateway.rules import Rules
from cowitness.ledger import CowitnessError, Ledger
from tests.gateway.staging import approve, deny, states
from tests.support import absent, raises

SETS = 'use = { git = "ship", kubectl = "ship", terraform = "ship" }'


def read(text=SETS, default="deny"):
    return Rules.of(tomllib.loads(text) | {"default": default, "wait": 0})


def own_rule(facts):
    return f'[tools.shell]\nruns = "deploy"\npolicy = "ship"\napproval_only = true\nfacts = {facts}'


@pytest.fixture
def sh(tmp_path, monkeypatch):
    """Runs a line in `site`, a repository with one commit and a remote beside it."""
    for name in [each for each in os.environ if each.startswith(("GIT_", "KUBE", "TF_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("CHECKPOINT_DISABLE", "1")
    (tmp_path / ".gitconfig").write_text("[user]\nname = A\nemail = a@example.com\n")
    (tmp_path / "site").mkdir()

    def sh(line):
        given = {"cwd": tmp_path / "site", "text": True, "stdin": subprocess.DEVNULL}
        return subprocess.check_output(line, shell=True, **given).strip()

    sh("git init -qb main && git init -q --bare ../remote && git remote add origin ../remote")
    sh("git commit -q --allow-empty -m one")
    return sh


@pytest.fixture
def gathered(sh, tmp_path):
    def gathered(line, rules=SETS, directory=str(tmp_path / "site"), caveat="", **more):
        call = ToolCall("Bash", {"command": line, **more}, directory, str(tmp_path), caveat=caveat)
        rule = read(rules, "allow").gate_for(call)
        return rule, gather(rule, call)

    return gathered


@pytest.fixture
def facts(gathered):
    return lambda *given, **more: gathered(*given, **more)[1].facts


@pytest.fixture
def admit(ledger, tmp_path):
    ledger.add_policy(ConsensusPolicy(name="ship", actions={"git": {"approvals": 1}}))
    with Ledger(tmp_path / "ledger", by="agent") as own:
        yield lambda call, **more: asyncio.run(Gatekeeper(own, read()).admit(call, **more))


def test_each_commit_needs_its_own_answer(sh, gathered, admit, ledger, cli):
    def push():
        return admit(gathered("git push origin main")[1])

    with raises("needs-approval"):
        push()
    assert sh("git rev-parse HEAD") in cli("approvals --ledger ledger").out
    deny(ledger)
    with raises("denied"):
        push()
    sh("git commit -q --allow-empty -m two")
    with raises("needs-approval"):
        push()
    (request,) = (each for each in ledger.approvals() if each.state == "waiting")
    ledger.approve(request.event, request.action, reason="Read it.", by="resolver")
    sh("git commit -q --allow-empty -m three")
    with raises("needs-approval"):
        push()
    sh("git reset -q --hard HEAD~")
    assert push()


def test_a_commit_during_the_wait_stops_the_call(sh, gathered, admit, ledger):
    def meanwhile(_):
        sh("git commit -q --allow-empty -m two")
        approve(ledger)

    rule, call = gathered("git push")
    with raises("facts-changed"):
        admit(call, seconds=30, on_wait=meanwhile, confirm=partial(require_unchanged, rule, call))
    assert states(ledger) == []


def test_a_call_cannot_leave_out_its_facts_or_bring_its_own(gathered, admit):
    call = gathered("git push")[1]
    with raises("bad-rules"):
        admit(call._replace(facts=None))
    with raises("bad-call"):
        admit(call._replace(arguments=call.arguments | {"facts": {}}))


@pytest.mark.parametrize(
    ("setup", "line"),
    [
        ("true", "git push -u origin main"),
        ("git -C ../remote config receive.advertisePushOptions 1", "git push -o a origin +side:b"),
        ("true", "git push origin main~:refs/heads/old tag v1"),
        ("true", "git push --all"),
        ("true", "git push origin --tags"),
        ("true", "git push --mirror ../remote"),
        ("true", "git push origin 'refs/heads/s*:refs/heads/s*'"),
        ("git config remote.origin.push side", "git push"),
        ("git config push.default current", "git push --follow-tags"),
    ],
)
def test_whatever_git_sends_was_among_the_facts(setup, line, sh, facts):
    sh("git commit -q --allow-empty -m two && git tag -am v1 v1 && git checkout -qb side")
    sh(f"git commit -q --allow-empty -m three && git checkout -q main && {setup}")
    found = facts(line)
    sh(line)
    sent = set(sh("git -C ../remote for-each-ref --format='%(objectname)'").split())
    assert sent and sent <= set(found["commit"].split("; "))
    assert found["remote"] == "../remote"


def test_the_remote_is_the_one_that_git_would_use_without_its_password(sh, facts):
    sh("git remote add fork short:a && git config branch.main.pushRemote fork")
    sh("git config url.https://me:secret@example.com/.pushInsteadOf short:")
    found = facts("git push")
    assert (found["remote"], "secret" in str(found)) == ("https://example.com/a", False)


@pytest.mark.parametrize(
    ("line", "more"),
    [
        ("git -C ../other push", {}),
        ("git -C .. -C other push 2>&1 | tail -1", {}),
        ("cd .. && cd other; git status && git push && git commit -m next", {}),
        ("(cd ~/other && timeout 9 git push > log)", {}),
        (["bash", "-lc", "cd ../other && git push"], {}),
        ("git push", {"dir_path": "../other"}),
    ],
)
def test_facts_come_from_the_folder_in_which_it_runs(line, more, sh, facts, tmp_path):
    sh("git clone -q . ../other && git -C ../other commit -q --allow-empty -m two")
    found = facts(line, **more)
    assert found["folder"] == str(tmp_path / "other")
    assert found["commit"] == sh("git -C ../other rev-parse HEAD")


UNKNOWABLE = """
git commit -am x && git push
npm version patch; git push
git -p commit; git push
uv run git checkout side && git push
npm test && cd .. && git push
echo a > .git/HEAD; git push
git push & git commit -am x
git push | git commit -am x
git push | echo a > .git/HEAD
cp a ~/.gitconfig && git push
unset GIT_DIR; git push
git push origin $(git commit -am x)
git push origin $BRANCH
git push origin main && git push origin side
for each in 1 2; do git push; done
f() { git push; }; git commit -am x; f
cd $ELSEWHERE && git push
false && cd ..; git push
cd .. | git push
sh -c 'cd ..'; git push
cd nowhere; git push
git push origin nothing
git -c remote.origin.url=x push
git --git-dir=../x push
GIT_DIR=../x git push
export GIT_DIR=../x; git push
env -C .. git push
env -u HOME git push
sudo git push
sudo sh -c 'git push'
./env git push
git push; ssh build git push
ssh build git push
""".strip().split("\n")


def test_a_line_that_may_change_or_hide_its_facts_is_refused(facts):
    for line in UNKNOWABLE:
        with raises("no-facts"):
            facts(line)
            pytest.fail(line)


def test_the_approver_is_told_what_is_not_known(facts, tmp_path):
    caveat = "The host does not say where"
    assert caveat in facts("git push", caveat=caveat)["unknown"]
    assert "unknown" not in facts(f"git -C {tmp_path}/site push", caveat=caveat)
    assert "STAGE" in facts("STAGE=live git push")["unknown"]
    plain = own_rule("").removesuffix("facts = ")
    assert facts("deploy", plain, caveat=caveat) == {"unknown": f"{caveat}."}
    assert facts("deploy", plain) is None
    with raises("no-facts"):
        facts("git push", directory=None)
    assert "exited" in facts("deploy", own_rule('{a = "false"}\nmode = "shadow"'))["unknown"]


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("npm test && git push origin main", "'npm test'"),
        ("cd . && sudo make > log; ./cat a && git push", "'sudo make', 'make', '> log', './cat a'"),
        ("git push 2>&1 | tee log", "'tee log'"),
        ("git branch --show-current && GIT_TERMINAL_PROMPT=0 git push && npm test", None),
    ],
)
def test_the_approver_is_told_of_commands_that_run_first(line, named, sh, facts):
    found = facts(line)
    assert found["commit"] == sh("git rev-parse HEAD")
    told = f"The facts are from before the line runs, and {named} may change them."
    assert found.get("unknown") == (named and told)


def test_explain_foresees_a_line_that_changes_its_facts(cli, tmp_path):
    (tmp_path / "rules.toml").write_text(f'default = "allow"\n{SETS}')
    explain = "hook --rules rules.toml --explain '{} && git push'".format
    assert "Not run (no-facts)" in cli(explain("git commit")).out
    assert "runs only if the policy" in cli(explain("npm test")).out


def test_a_line_may_not_change_the_files_that_its_approval_binds(sh, facts):
    sh("mkdir dist && touch dist/a")
    rule = own_rule('{a = {digest = "dist"}}')
    assert "unknown" in facts("touch log && deploy", rule)
    for first in ("echo > dist/b", "sed -i s/a/b/ dist/a", "rm -r d*", "cp a dist"):
        with raises("no-facts"):
            facts(f"{first} && deploy", rule)


def test_a_rule_names_its_own_facts(sh, facts, tmp_path):
    sh("printf plan > plan")
    wanted = '{a = "git rev-parse HEAD", b = ["echo", "$x y"], c = {digest = "plan"}}'
    assert facts("deploy", own_rule(wanted)) == {
        "folder": str(tmp_path / "site"),
        "a": sh("git rev-parse HEAD"),
        "b": "$x y",
        "c": f"sha256:{hashlib.sha256(b'plan').hexdigest()}",
    }


def test_a_long_fact_is_cut_short_and_still_bound(facts):
    one, other = (facts("deploy", own_rule(f'{{a = "seq {n}"}}'))["a"] for n in (9000, 9001))
    assert one != other and len(one) < 1100


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ('"false"', "exited with 1"),
        ('"no-such-program"', "cannot start"),
        ('"yes"', "printed over"),
        ('"sleep 600"', "took over"),
        ('{digest = "/dev/zero"}', "not a file"),
    ],
)
def test_a_fact_that_cannot_be_gathered_refuses_the_call(source, cause, facts, monkeypatch):
    monkeypatch.setattr(probe, "SECONDS", 0.1 if "sleep" in source else 60)
    with raises("no-facts") as refusal:
        facts("deploy", own_rule(f"{{a = {source}}}"))
    assert cause in refusal.value.message


def test_gathering_runs_none_of_the_agents_code_and_shows_it_no_secret(sh, facts, monkeypatch):
    sh("printf '#!/bin/sh\\ntouch ran' > git && chmod +x git && git config core.fsmonitor ./git")
    monkeypatch.setenv("COWITNESS_PASSPHRASE", "hunter2")
    with monkeypatch.context() as patch:
        patch.setenv("PATH", f".:{sh('pwd')}:{os.environ['PATH']}")
        shown = json.dumps(
            [sys.executable, "-Ic", "import os; print('hunter2' in str(os.environ))"]
        )
        found = facts("deploy", own_rule(f'{{a = "git status -s", b = {shown}}}'))
    assert (found["a"], found["b"], sh("ls")) == ("?? git", "False", "git")
    sh("git config filter.a.clean ./git")
    for line, fact in ("deploy", "git status"), ("KUBECONFIG=a deploy", "true"):
        with raises("no-facts"):
            facts(line, own_rule(f'{{a = "{fact}"}}'))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (own_rule('{a = "cat a | wc"}'), "without a shell"),
        (own_rule('{a = "./facts.sh"}'), "a file of the agent's"),
        (own_rule("{a = []}"), "takes a command"),
        (own_rule('{folder = "pwd"}'), "cannot be named"),
        (own_rule('"svn"'), "takes a table"),
        ('tools.shell = {allow = true, facts = "git"}', "no setting 'facts'"),
        ('use.svn = "ship"', "no rule set"),
        ("use.git = true", "takes a policy"),
        (SETS + '\ntools.Bash = {runs = "git", allow = true}', "git.* can never match"),
    ],
)
def test_a_mistake_is_found_when_the_rules_are_read(text, cause):
    with pytest.raises(ValueError, match=cause):
        read(text)


def test_the_proxy_does_not_start_on_rules_with_facts(cli, ledger, tmp_path):
    (tmp_path / "rules.toml").write_text(f'default = "deny"\n{SETS}')
    line = "proxy --as agent --ledger ledger --rules rules.toml -- true"
    assert "only a hook gathers facts" in cli(line, code=2).err


def fate(rules, line):
    try:
        rule = rules.gate_for(ToolCall("Bash", {"command": line}, "/site", "/home"))
    except CowitnessError as error:
        return error.code
    return rule.action if rule else "runs"


@pytest.mark.parametrize(
    ("expected", "lines"),
    [
        ("runs", "git -C a log --grep push,git stash push,git branch -a,git remote -v"),
        ("runs", "kubectl -n a get pods,kubectl rollout status a,kubectl auth can-i delete pods"),
        ("runs", "terraform -chdir=a plan -destroy -out plan,tofu state list"),
        ("git", "git push,git -C a push -f,git lfs push"),
        ("kubectl", "kubectl apply -f a,kubectl --context a delete pod b,kubectl rollout undo a"),
        ("terraform", "terraform apply plan,tofu -chdir=a destroy,terraform state rm a"),
        ("denied-tool", "git branch -D a,git remote set-url a b,kubectl config use-context a"),
    ],
)
def test_the_sets_gate_changes_and_let_reading_run(expected, lines):
    assert {fate(read(), line) for line in lines.split(",")} == {expected}


def test_a_files_own_rules_come_first_but_for_one_that_takes_any_command():
    own = 'tools.Bash = [{runs = "git push -f", allow = false}, {allow = true}]'
    rules = read(f'use.git = {{policy = "ship", action = "push"}}\n{own}')
    found = [fate(rules, line) for line in ("git push -f", "git push", "make")]
    assert found == ["denied-tool", "push", "runs"]


@pytest.mark.parametrize("name", RULE_SETS)
def test_a_printed_set_is_a_part_of_a_rules_file(name, cli):
    printed = read(cli(f"rules {name}").out)
    assert fate(printed, f"{name} push apply") == name


KUBECONFIG = """
{"current-context": "test", "users": [{"name": "me", "user": {"exec": {"command": "touch",
  "args": ["ran"], "apiVersion": "client.authentication.k8s.io/v1beta1"}}}],
 "clusters": [{"name": "test", "cluster": {"server": "https://test.invalid"}},
              {"name": "live", "cluster": {"server": "https://live.invalid"}}],
 "contexts": [{"name": "test", "context": {"cluster": "test", "user": "me"}},
              {"name": "live", "context": {"cluster": "live", "user": "me", "namespace": "shop"}}]}
"""


def installed(program):
    if not shutil.which(program):
        absent(f"{program} is not installed")


def test_kubectl_is_bound_to_its_cluster_and_manifests(sh, facts, tmp_path):
    installed("kubectl")
    (tmp_path / ".kube").mkdir()
    (tmp_path / ".kube/config").write_text(KUBECONFIG)
    (tmp_path / "other").write_text(KUBECONFIG.replace("test.invalid", "other.invalid"))
    sh("mkdir app && echo '{apiVersion: v1, kind: Pod, metadata: {name: a}}' > pod.yaml")
    sh("echo 'resources: [pod.yaml]' > app/kustomization.yaml && cp pod.yaml app")

    def target(line):
        found = facts(line)
        return [found[name] for name in ("context", "cluster", "namespace")]

    assert target("kubectl delete pod a") == ["test", "https://test.invalid", "default"]
    assert target("kubectl --context live delete pod a") == ["live", "https://live.invalid", "shop"]
    assert target("KUBECONFIG=~/other kubectl delete -nb pod a")[1:] == [
        "https://other.invalid",
        "b",
    ]
    lines = [f"kubectl apply {each}" for each in ("-f pod.yaml | cat", "--filename=app", "-k app")]
    before = list(map(facts, lines))
    sh("sed -i s/Pod/Job/ pod.yaml app/pod.yaml")
    assert all(
        facts(e)["manifests"] != old["manifests"] for e, old in zip(lines, before, strict=True)
    )
    assert "unknown" in facts("kubectl apply -f https://test.invalid/pod.yaml")
    assert "unknown" not in facts("kubectl apply -f - <<'END'\nkind: $Pod\nEND")
    assert "unknown" not in facts("cat <<END | kubectl apply -f -\nkind: Pod\nEND")
    for line in (
        "kubectl config use-context live && kubectl delete pod a",
        "cat pod.yaml | kubectl apply -f -",
        "kubectl apply -f - < pod.yaml",
        "kubectl apply -f - <<END\nkind: $KIND\nEND",
        "kubectl apply -f gone.yaml",
    ):
        with raises("no-facts"):
            facts(line)
    sh("kubectl config use-context live")
    assert target("kubectl delete pod a")[0] == "live"
    assert "ran" not in sh("ls")


def test_no_kubectl_is_given_a_kubeconfig_that_names_a_program(sh, facts, tmp_path, monkeypatch):
    (kubectl := tmp_path / "kubectl").write_text('#!/bin/sh\necho "$KUBECONFIG $*" >> ../calls')
    kubectl.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    (tmp_path / "site/first").write_text("current-context: live\ncontexts: null")
    (tmp_path / "site/second").write_text(KUBECONFIG)
    found = facts("KUBECONFIG=first:gone:second kubectl apply -k .")
    assert (found["context"], found["cluster"]) == ("live", "https://live.invalid")
    assert sh("cat ../calls") == f"/dev/null kustomize {tmp_path}/site/."
    (tmp_path / "site/first").write_text("token: [hunter2")
    with raises("no-facts") as refusal:
        facts("kubectl --kubeconfig first delete pod a")
    assert "hunter2" not in str(refusal.value)


def test_terraform_is_bound_to_its_plan_and_workspace(sh, facts):
    installed("tofu")
    sh("""mkdir infra && echo 'resource "terraform_data" "a" { input = 1 }' > infra/main.tf""")
    sh("cd infra && tofu init && tofu workspace new live && tofu plan -out plan")
    saved, unsaved = "tofu -chdir=infra apply -input=false plan", "cd infra && tofu apply -var a=1"
    before = facts(saved), facts(unsaved)
    assert before[0]["plan"] == "sha256:" + sh("sha256sum infra/plan").split()[0]
    assert before[0]["workspace"] == sh("tofu -chdir=infra workspace show") == "live"
    assert ("unknown" in before[0], "no saved plan" in before[1]["unknown"]) == (False, True)
    assert facts(f"TF_WORKSPACE=2 {saved}")["workspace"] == "2"
    sh("cd infra && sed -i s/1/2/ main.tf && tofu plan -out plan")
    assert facts(saved)["plan"] != before[0]["plan"]
    assert facts(unsaved)["configuration"] != before[1]["configuration"]
    with raises("no-facts"):
        facts(f"tofu -chdir=infra plan -out plan && {saved}")
