"""What well-known programs do with the files and folders that they are given."""

from itertools import takewhile

from cowitness.gateway.matching.commands import ShellCommand

LISTERS = """[ basename date df dirname du echo exit false ls printf pwd readlink realpath sleep
    stat test true type which"""
"""Programs that neither read nor change a file that they are given."""
_READERS = """ag bat cat cksum cmp column cut diff egrep fgrep file grep head hexdump jq less
    md5sum more nl od rg sha1sum sha256sum shasum strings tac tail tr wc"""
_GIT_READERS = "blame cat-file check-ignore diff grep log ls-files ls-tree rev-parse show status"
_EDITS_IN_PLACE = {"sed": "-i", "yq": "-i", "sort": "-o", "base64": "-o", "tree": "-o"}
_GIT_LISTERS = ("branch", "remote", "tag")
_STATE_CHANGERS = {
    "git": """am apply branch checkout cherry-pick clean commit config filter-branch filter-repo
        merge pull rebase remote reset restore revert stash switch symbolic-ref tag update-ref""",
    "kubectl": "config",
    "terraform": "init plan workspace",
    "tofu": "init plan workspace",
    "npm": "version",
    "pnpm": "version",
    "yarn": "version",
}
_SHELL_CHANGERS = "cd declare export kubectx kubens popd pushd readonly typeset unset"
_FOLDER_OPTIONS = {"git": "-C", "terraform": "-chdir", "tofu": "-chdir", "make": "-C"}


def only_reads(command: ShellCommand) -> bool:
    """Whether it is known to change no file."""
    program = command.program
    if has_option(command, "--output", "--in-place", "--inplace", whole=True):
        return False
    if program == "git":
        given = operands(command) or [""]
        options = {each.text for each in command.essence()[2:]}
        is_listing = given[0] in _GIT_LISTERS and options <= {"-a", "-r", "-v", "--show-current"}
        return is_listing or given[0] in _GIT_READERS.split()
    if program in _EDITS_IN_PLACE:
        return not has_option(command, _EDITS_IN_PLACE[program])
    return program in LISTERS.split() or program in _READERS.split()


def changes_state(command: ShellCommand) -> bool:
    """Whether it is known to change a commit, a plan, a context, or the shell's own settings."""
    if command.program in _SHELL_CHANGERS.split() or (command.settings and not command.words):
        return True
    changers = _STATE_CHANGERS.get(command.program, "").split()
    given = [command.subcommand] if command.subcommand else operands(command)
    return any(each in changers for each in given) and not only_reads(command)


def has_option(command: ShellCommand, *names: str, whole: bool = False) -> bool:
    """A short one may be in a cluster. A long one may be cut short, unless it must be `whole`."""
    for word in takewhile("--".__ne__, (each.text for each in command.words[1:])):
        if word.startswith("--"):
            given = word.partition("=")[0]
            if any(name == given or (not whole and name.startswith(given)) for name in names):
                return True
        elif word[:1] == "-" and any(f"-{e}" in names for e in takewhile(str.isalpha, word[1:])):
            return True
    return False


def operands(command: ShellCommand, with_values: str = "") -> list[str]:
    """The arguments that are no options. Those in `with_values` take the next word with them."""
    found, words = list[str](), (each.text for each in command.essence()[1:])
    for word in words:
        if word == "--":
            found += words
        elif word in with_values.split():
            next(words, None)
        elif word == "-" or not word.startswith("-"):
            found.append(word)
    return found


def folder_options(command: ShellCommand) -> list[str]:
    """The folders that it moves to first, as with `git -C site`."""
    if command.program == "git":  # after its subcommand, -C means other things
        before = len(command.words) - len(command.essence()) + 1
        command = command._replace(words=command.words[:before])
    option = _FOLDER_OPTIONS.get(command.program)
    return command.values_of(option) if option else []
