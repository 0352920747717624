"""The facts that matter before a command of git, kubectl or terraform. None needs the network."""

import os
import re
from collections.abc import Callable, Iterator
from functools import partial

from cowitness.common.text import quoted
from cowitness.gateway.facts.probe import Probe, no_facts, text_digest
from cowitness.gateway.facts.reading import UNKNOWN
from cowitness.gateway.matching.commands import ShellCommand
from cowitness.gateway.matching.effects import has_option, operands

_PUSH_VALUES = "-o --push-option --repo --receive-pack --exec --recurse-submodules"
_PUSH_SETTINGS = r"^(push\..*|url\..*\.pushinsteadof|remote\..*\.(push|mirror|receivepack|vcs))$"
_GIT_PROGRAMS = r"^(filter|diff|gpg|credential)\..*(clean|process|textconv|command|external|program"
_GIT_PROGRAMS += r"|helper)$|^core\.(sshcommand|gitproxy|askpass)$|^remote\..*\.(uploadpack|vcs)$"
"""The settings in which a repository can name a program for git to run."""
_KUBECTL_TARGET = ("--kubeconfig", "--context", "--cluster", "--user", "--namespace", "--server")
_KUBECTL_FILES = ("--from-file", "--from-env-file", "--patch-file", "--cert", "--key")
_CURRENT = ("current", "context")
_STDIN = ["-", "/dev/stdin"]
_TERRAFORM_VALUES = "-var -var-file -target -replace -state -state-out -backup -parallelism"
_TERRAFORM_FILES = r".*\.(tf|tofu|tfvars)(\.json)?|\.terraform\.lock\.hcl"


def own_fact(words: list[str], probe: Probe) -> str:
    """The output of a rule's own command, unless it is git in a repository that names a program."""
    if os.path.basename(words[0]) == "git" and words[1:2] != ["rev-parse"]:
        asked = ("config", "--show-scope", "--name-only", "--get-regexp", _GIT_PROGRAMS)
        named = probe.output(words[0], *asked, may_fail=True)
        if own := re.search(r"(?m)^(?:local|worktree)\t(.*)", named):
            raise no_facts(f"git might run the repository's {quoted(own[1])}")
    return probe.output(*words)


def _git(command: ShellCommand, probe: Probe) -> dict[str, str]:
    """The remote's URL, and each ref that would be sent, with its commit."""

    git = partial(probe.output, "git", may_fail=True)
    subcommand = "".join(each.text for each in command.essence()[1:2])
    if subcommand.startswith("-"):
        raise no_facts(f"git's option {quoted(subcommand)} may change it")
    if subcommand != "push":  # such as `git subtree push`
        unknown = "It is no plain git push, so where it sends what is not worked out."
        return {"commit": probe.output("git", "rev-parse", "HEAD"), UNKNOWN: unknown}
    probe.output("git", "rev-parse", "--git-dir")
    branch = git("symbolic-ref", "--short", "HEAD")
    given = operands(command, _PUSH_VALUES)[1:]
    usual = (f"branch.{branch}.pushRemote", "remote.pushDefault", f"branch.{branch}.remote")
    named = given[:1] or command.values_of("--repo")[-1:] or (git("config", e) for e in usual)
    remote = next(filter(None, named), "origin")
    url = git("remote", "get-url", "--push", "--all", "--", remote)
    facts = {"remote": url or git("ls-remote", "--get-url", "--", remote)}
    if not has_option(command, "-d", "--delete"):
        sent = dict(_sent(command, given[1:], remote, probe))
        facts |= {"refs": "\n".join(sent), "commit": "\n".join(sent.values())}
    settings = git("config", "--get-regexp", _PUSH_SETTINGS)
    if re.search(r"(?m)^push\.default (upstream|tracking)", settings):
        facts["upstream"] = git("config", f"branch.{branch}.merge")
    return {name: text for name, text in (facts | {"settings": settings}).items() if text}


def _sent(
    command: ShellCommand, refspecs: list[str], remote: str, probe: Probe
) -> Iterator[tuple[str, str]]:
    """The refs that a push may send, each with its object."""

    setting = partial(probe.output, "git", "config", may_fail=True)
    patterns = []
    if has_option(command, "--mirror") or setting("--bool", f"remote.{remote}.mirror") == "true":
        patterns.append("refs/")
    if has_option(command, "--all", "--branches"):
        patterns.append("refs/heads/")
    if not (refspecs or patterns or has_option(command, "--tags")):
        usual = ":" if setting("push.default") == "matching" else "HEAD"
        refspecs = setting("--get-all", f"remote.{remote}.push").split() or [usual]
    follows_tags = setting("--bool", "push.followTags") == "true"
    if follows_tags or has_option(command, "--tags", "--follow-tags"):
        patterns.append("refs/tags/")
    for refspec in (each.removeprefix("+") for each in refspecs if each[:1] != "^"):
        source = refspec.rpartition(":")[0] if ":" in refspec else refspec
        if refspec == ":" or "*" in source:
            patterns.append(source.partition("*")[0].rpartition("/")[0] or "refs/heads/")
        elif source and not (source == "tag" and refspecs[1:]):  # `tag v1` names v1
            verified = ("--verify", "--end-of-options", source)
            name = probe.output("git", "rev-parse", "--symbolic-full-name", *verified)
            yield name or source, probe.output("git", "rev-parse", *verified)
    if patterns:
        listed = probe.output("git", "for-each-ref", "--format=%(refname) %(objectname)", *patterns)
        yield from re.findall(r"(\S+) (\S+)", listed)


def _kubectl(command: ShellCommand, probe: Probe) -> dict[str, str]:
    """The context, its cluster and namespace, and a digest of each file that would be sent."""
    if any(re.match(r"-[A-Za-z]+[fk]$", each.text) for each in command.words):
        raise no_facts("-f or -k is joined to another option")
    short = {"--namespace": "-n", "--server": "-s"}
    chosen = {name: command.values_of(name, short.get(name, name))[-1:] for name in _KUBECTL_TARGET}
    config = _kubeconfig(chosen["--kubeconfig"], probe)

    def entry(kind: str, name: str) -> dict[str, str]:
        if (kind, name) not in config:
            raise no_facts(f"kubectl has no {kind} {quoted(name)}")
        return config[kind, name]

    def target(name: str, otherwise: dict[str, str], usual: str = "") -> str:
        return "".join(chosen[f"--{name}"]) or otherwise.get(name) or usual

    name = target("context", config.get(_CURRENT, {}))
    context = entry("context", name)
    facts = {
        "context": name,
        "cluster": target("server", entry("cluster", target("cluster", context))),
        "user": target("user", context),
        "namespace": target("namespace", context, "default"),
    }
    return facts | _manifests(command, probe)


def _kubeconfig(named: list[str], probe: Probe) -> dict[tuple[str, str], dict[str, str]]:
    """Each context and cluster by its kind and name, from the first file that has it.

    kubectl is not asked: Google Cloud's runs a user's `exec` plugin even for `config view`.
    """
    import yaml

    listed = probe.environment.get("KUBECONFIG") or "~/.kube/config"
    found: dict[tuple[str, str], dict[str, str]] = {}
    for file in filter(None, named or listed.split(os.pathsep)):
        try:
            config = yaml.safe_load(probe.text(file)) or {}
            if current := config.get("current-context"):
                found.setdefault(_CURRENT, _texts({"context": current}))
            for kind in ("context", "cluster"):
                for each in config.get(f"{kind}s") or ():
                    found.setdefault((kind, each["name"]), _texts(each[kind]))
        except (yaml.YAMLError, AttributeError, LookupError, TypeError, ValueError):
            # The error's own text may quote a credential.
            raise no_facts(f"{quoted(file, 200)} is no kubeconfig") from None
    return found


def _texts(table: dict[str, object]) -> dict[str, str]:
    return {name: value for name, value in table.items() if isinstance(value, str)}


def _manifests(command: ShellCommand, probe: Probe) -> dict[str, str]:
    files = [each for value in command.values_of("-f", "--filename") for each in value.split(",")]
    files += [value.rpartition("=")[2] for value in command.values_of(*_KUBECTL_FILES)]
    files += operands(command)[1:2] if command.subcommand == "cp" else []
    elsewhere = [each for each in files if ":" in each]
    digests = [f"{each} {probe.digest(each)}" for each in files if each not in elsewhere + _STDIN]
    for folder in command.values_of("-k", "--kustomize"):
        built = probe.output("kubectl", "kustomize", probe.path(folder), KUBECONFIG=os.devnull)
        digests.append(f"{folder} {text_digest(built)}")
    facts = {"manifests": "\n".join(digests)} if digests else {}
    if elsewhere:
        facts[UNKNOWN] = f"What {', '.join(elsewhere)} holds is not known."
    return facts


def _terraform(command: ShellCommand, probe: Probe) -> dict[str, str]:
    """The workspace, and a digest of the saved plan or else of the folder's own configuration."""
    data = probe.environment.get("TF_DATA_DIR") or ".terraform"
    chosen = probe.environment.get("TF_WORKSPACE") or probe.text(f"{data}/environment").strip()
    facts = {"workspace": chosen or "default"}
    if os.path.isfile(probe.path(backend := f"{data}/terraform.tfstate")):
        facts["backend"] = probe.digest(backend)
    match operands(command, f"{_TERRAFORM_VALUES} -lock-timeout"):
        case ["apply", plan]:
            return facts | {"plan": probe.digest(plan)}
        case ["state", "push", state]:
            return facts | {"state": probe.digest(state)}
    files = sorted(e for e in os.listdir(probe.folder) if re.fullmatch(_TERRAFORM_FILES, e))
    files += command.values_of("-var-file", "--var-file")
    return facts | {
        "configuration": text_digest(repr([(each, probe.digest(each)) for each in files])),
        UNKNOWN: "There is no saved plan, so what it changes is not known, nor are modules bound.",
    }


FACTS_OF: dict[str, Callable[[ShellCommand, Probe], dict[str, str]]] = {
    "git": _git,
    "kubectl": _kubectl,
    "terraform": _terraform,
}
