"""What only the source can list: error codes, environment variables and extras."""

import ast
import re
import tomllib

from tests.support import ROOT

FOLDERS = ["common", "signing", "consensus", "storage", "ledger", "memory", "gateway", "interfaces"]
CONSOLE = ROOT / "interfaces/console"  # its routes serve its own page alone


def lines():
    paths = [path for folder in FOLDERS for path in (ROOT / folder).rglob("*.py")]
    texts = [path.read_text() for path in paths if not path.is_relative_to(CONSOLE)]
    yield from (f"error {code}" for code in error_codes(texts))
    for text in texts:
        yield from (f"environment {name}" for name in re.findall(r'"(COWITNESS_[A-Z_]+)"', text))
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    yield from (f"extra {name}" for name in project["optional-dependencies"])


def error_codes(texts):
    """The literals that go to a parameter or a variable called `code`, or begin an error."""
    nodes = [node for text in texts for node in ast.walk(ast.parse(text))]
    places = _places_of_code(nodes)
    for node in nodes:
        match node:
            case ast.Call(ast.Name(name) | ast.Attribute(attr=name), arguments):
                for place in places.get(name, ()):
                    for argument in arguments[place : place + 1]:
                        yield from _literals(argument)
            case ast.keyword("code", value) | ast.Assign([ast.Name("code" | "_CODE")], value):
                yield from _literals(value)
            case ast.ClassDef(name) if name in places:
                for inner in ast.walk(node):
                    match inner:
                        case ast.Call(ast.Attribute(attr="__init__"), [code, *_]):
                            yield from _literals(code)


def _places_of_code(nodes):
    """For each name that can be called with a code, the positions at which it takes one."""
    errors = ["CowitnessError", "InvalidInput", "NotFound", "Refused", "ActionRefused"]
    places = {name: {0} for name in [*errors, "Unavailable", "VerificationFailed", "NotYet"]}
    for node in nodes:
        match node:
            case ast.FunctionDef(name, ast.arguments(args=arguments)) if name != "__init__":
                names = [each.arg for each in arguments if each.arg not in ("self", "cls")]
                if "code" in names:
                    places.setdefault(name, set()).add(names.index("code"))
            case ast.ClassDef(name, [ast.Name(base)]) if base in places:
                places.setdefault(name, {0})
    return places


def _literals(node):
    match node:
        case ast.Constant(str(text)) if re.fullmatch(r"[a-z]+(-[a-z]+)*", text):
            yield text
        case ast.IfExp(_, one, other):
            yield from (*_literals(one), *_literals(other))
