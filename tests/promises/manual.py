"""Chooses, of all that the code offers, what the manual and the specifications show."""

import re

from tests.promises.lines import NEEDS
from tests.support import ROOT

_CODE = re.compile(r"```.*?```|`[^`]+`", re.DOTALL)
_NAME = re.compile(r"--[a-z-]+|[A-Za-z]\w*(?:-[a-z]+)*")
_NOT_NAMES = re.compile(
    r"""^(python\ [a-z.]+\.|command\ cowitness|http\ [A-Z]+\ /v1|\w+)
    | \ (on|while|without|whose|that)\ .*?(?=\ prints|\ exits)  # a situation of the tour
    | [=\ ](is\ )?('[^']*'|\S+)\ by\ default | \ as\ [A-Z|]+$ | __\w+__
    | (?<!-)\b(takes|alone|many\ times|may\ be|gives|prints|answer|body|parameters|arguments|items
        |implementation|is\ a|is\ awaited|exits\ with|any\ number\ of|from|as)\b""",
    re.VERBOSE,
)
# What another line already holds, or says nothing.
_IMPLIED = re.compile(
    r"""^python\ \w+\.Async\w+\.(?!init|close)\w+\(\)\ (?!is\ awaited)  # as on the blocking class
    | \ is\ not\ awaited$ | \.to_json\(\) | =(None|False|\(\))\ by\ default$
    | (prints|answer)(\.items)?\.(?!items\.|error\.)\w+[.\ ]  # as in Python's result
    | ^command\ cowitness\ (?!status).*\ takes\ --(ledger|keys|signer)\b""",
    re.VERBOSE,
)


def pages():
    paths = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("specs/*.md")]
    return [path.read_text() for path in paths]


def shown(lines, pages):
    """The lines whose every name is set as code on some page."""
    names = {name for page in pages for code in _CODE.findall(page) for name in _NAME.findall(code)}
    return {
        line
        for line in lines
        if not _IMPLIED.search(line)
        and names.issuperset(_NAME.findall(_NOT_NAMES.sub(" ", line.partition(NEEDS)[0])))
    }
