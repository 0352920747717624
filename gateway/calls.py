"""A tool call: how it is read, so that the tool cannot read it differently, and how it is refused.

An error's own hint is for whoever runs the ledger, and may name a command or a setting. An agent
with a shell would try it, so the agent gets only the cause, and advice from here.
"""

import json
import re
from collections.abc import Iterable, Mapping
from numbers import Number

from cowitness.common.errors import ActionRefused, CowitnessError, InvalidInput, fit_to_show
from cowitness.common.quick_typing import TYPE_CHECKING, Any, Literal, NamedTuple, NoReturn
from cowitness.common.text import fold, printable, quoted

if TYPE_CHECKING:
    from decimal import Decimal

MESSAGE_BYTES = 64 * 1024 * 1024

WAIT_SECONDS = 40
"""The longest that a hook waits for witnesses and people."""
ANSWER_SECONDS = 45
"""A hook answers by then even if the ledger is stuck, since hosts give up after a minute."""

FACTS = "facts"
"""The argument under which a call's facts are recorded, and shown to approvers."""

_NOT_ASCII = r"[^\x00-\x7e]+"
_DEPTH = 100  # the ledger refuses arguments that are nested more deeply
_INT_DIGITS = 640  # `int` is slow on long text, and can be set to refuse more than this
_PLAIN_EXPONENT = 100
_OUTPUT_CHARACTERS = 1000

_TEMPORARY = (
    "pending",
    "needs-approval",
    "ruling-unfinished",
    "oracle-failed",
    "reopening-revoked",
    "still-running",
    "facts-changed",
    "timed-out",
    "busy",
    "rate-limited",
    "database-unavailable",
    "server-unavailable",
)
MALFORMED = ("bad-call", "bad-json", "bad-text", "duplicate-key", "too-large", "too-deep")
"""The codes of the mistakes that the agent can correct itself."""

_TELL_A_PERSON = "Do not try another way. Only a person can change this."
_ADVICE = dict.fromkeys((*MALFORMED, "cancelled"), "") | {
    "already-done": "Do not repeat it.",
    "already-ran": "Do not repeat it.",
    "ran-in-shadow": "Do not repeat it.",
    "condition-failed": "The policy does not permit this call. Do not split or disguise it.",
    "wrong-argument": "It runs only with arguments that the policy permits.",
    "unchecked-argument": "Leave them out. If the call needs them, tell whoever set the gate up.",
    "several-gates": "Make one call for each, with every command written out.",
    "unclear-line": "Write each command out in plain words, and the rules will judge those.",
    "no-facts": "Correct that. Give this command a call of its own, with its words written out.",
    "replaced": "Make one call at a time for this.",
    "other-spelling": "Spell it as the first call did.",
    "bad-rules": "Do not change the gate. Tell whoever set it up, who must correct its rules.",
}


class ToolCall(NamedTuple):
    """A tool's name and arguments.

    Under a hook, `directory` is where the host runs it, if the host says, and `home` is the user's.
    `caveat` tells an approver why a command may run elsewhere. `facts.gathering` adds the `facts`.
    The gateway cannot follow that machine's symbolic links, so there `links` says where paths lead.
    """

    tool: str
    arguments: dict[str, Any]
    directory: str | None = None
    home: str | None = None
    caveat: str = ""
    facts: dict[str, str] | None = None
    links: Mapping[str, str] | None = None

    @classmethod
    def of(cls, tool: object, arguments: object, directory: object = None) -> "ToolCall":
        """From the untrusted parts of a message. Raises `bad-call`."""
        if not isinstance(tool, str) or not tool or printable(tool).strip() != tool:
            raise InvalidInput("bad-call", f"{quoted(tool)} cannot be a tool's name.")
        if not isinstance(arguments, dict | None):
            raise InvalidInput("bad-call", f"The arguments of {quoted(tool)} are not an object.")
        return cls(tool, arguments or {}, directory if isinstance(directory, str) else None)

    def argument(self, path: str) -> Any:
        """The value at a dotted path, or None."""
        value: Any = self.arguments
        for name in path.split("."):
            if not isinstance(value, dict):
                return None
            require_spelling(value, [name])
            value = value.get(name)
        return value

    def without_nulls(self) -> "ToolCall":
        """Some hosts give null for an argument that the model left out, and not every time."""
        return self._replace(arguments={n: v for n, v in self.arguments.items() if v is not None})

    def spelling(self) -> str:
        """The call as text, which is the same for its retry and for no other call."""
        return spelled([fold(self.tool), self.arguments, self.directory])


class ToolOutcome(NamedTuple):
    """How a call ended, and what the tool gave. With `unknown`, nothing says if it worked."""

    result: Literal["done", "failed", "unknown"]
    output: object
    answer: str | None = None
    """MCP's result, as JSON. A retry is given it."""

    @property
    def start(self) -> str:
        """As much of the output as is kept for people."""
        text = self.output if isinstance(self.output, str) else spelled(self.output)
        return text[:_OUTPUT_CHARACTERS]


class CallAgain(ActionRefused):
    """A refusal that is temporary for this call, although its code usually means a final one."""


class WitnessFailed(ActionRefused):
    """The event has halted because a witness failed. The same call passes if it yet answers."""


class AlreadyAnswered(ActionRefused):
    """The caller has made this very call before. `answer` is MCP's result of it, as JSON."""

    answer: str

    @classmethod
    def of(cls, failed: bool, refusal: ActionRefused, kept: dict[str, Any]) -> "AlreadyAnswered":
        """`kept` is the result that its outcome holds."""
        start = str(kept.get("error" if failed else "output", ""))
        found = cls(refusal.code, f"{refusal.message} It gave: {start}", refusal.hint)
        content = [{"type": "text", "text": f"Only the start of its result was kept: {start}"}]
        found.answer = kept.get("answer") or json.dumps({"content": content, "isError": failed})
        return found


def is_temporary(error: CowitnessError) -> bool:
    """Whether the same call is worth making again later."""
    return isinstance(error, CallAgain) or error.code in _TEMPORARY


def as_refusal(error: BaseException) -> CowitnessError:
    """Whatever goes wrong in the gate refuses the call, and the agent is told so."""
    if isinstance(error, OSError):
        return CowitnessError("io-error", f"{error}.")
    return fit_to_show(error)


def not_run(error: CowitnessError) -> str:
    """What the agent is told of a call that was refused."""
    if is_temporary(error):
        advice = "Call again later, with the same arguments."
        return printable(f"Not run yet ({error.code}): {error.message} {advice}")
    advice = _ADVICE.get(error.code, _TELL_A_PERSON)
    if isinstance(error, WitnessFailed):
        advice = "Check the arguments. If they are right, call again later, or tell a person."
    return printable(f"Not run ({error.code}): {error.message} {advice}".rstrip())


def read_json(data: bytes) -> Any:
    """Strict JSON. Unlike a claim it may hold any number, and its text is left as it is."""
    if len(data) > MESSAGE_BYTES:
        raise InvalidInput("too-large", "A message may have at most 64 MiB.")
    try:
        return _STRICT.decode(data.decode())
    except (ValueError, ArithmeticError, RecursionError) as error:
        raise InvalidInput("bad-json", f"That is not JSON: {printable(str(error))}.") from None
    except MemoryError:
        raise InvalidInput("too-large", "There is not enough memory to read it.") from None


def read_object(data: bytes) -> dict[str, Any]:
    """As `read_json`, for a message."""
    if not isinstance(value := read_json(data), dict):
        raise InvalidInput("bad-json", "A message is one JSON object, and never a batch.")
    return value


def without_mark(data: bytes) -> bytes:
    """Without the byte-order mark that programs on Windows put first."""
    return data.removeprefix(b"\xef\xbb\xbf")


def write_json(value: object) -> str:
    """What `read_json` reads as the same value, with its keys in order and no number rounded."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{json.dumps(k)}:{write_json(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(write_json, value)) + "]"
    if isinstance(value, Number) and not isinstance(value, bool):
        return str(value)
    return json.dumps(value)


def digest(text: str, secret: str) -> str:
    """Stands for a private value in an id, a question or a label."""
    import hmac

    return hmac.new(secret.encode(), text.encode(), "sha256").hexdigest()[:32]


def require_distinct(keys: Iterable[str]) -> None:
    """Refuses keys that differ only in case, which Go's JSON reader, for one, takes for one."""
    seen = set()
    for key in keys:
        if fold(key) in seen:
            raise InvalidInput(
                "duplicate-key", f"The key {quoted(key)} appears twice, in any case."
            )
        seen.add(fold(key))


def require_spelling(keys: Iterable[str], names: Iterable[str]) -> None:
    """Refuses a key that is one of `names` but for its case."""
    spellings = {fold(name): name for name in names}
    for key in keys:
        if (name := spellings.get(fold(key), key)) != key:
            raise InvalidInput("bad-call", f"{quoted(key)} is spelled {quoted(name)}.")


def spelled(value: object) -> str:
    """JSON with sorted keys, in which 7.0 is 7. Events' ids hold it, so it must never change."""
    return json.dumps(exact(value), sort_keys=True, ensure_ascii=False, default=_plain_number)


def as_text(value: object) -> str:
    """A value as an id, a question or a label holds it."""
    return value if isinstance(value := exact(value), str) else spelled(value)


def in_ascii(json_text: str) -> str:
    """The same JSON, with every other character escaped."""
    return re.sub(_NOT_ASCII, lambda found: json.dumps(found[0])[1:-1], json_text)


def exact(value: Any, depth: int = _DEPTH) -> Any:
    """A copy in which each number that a float would round is text, with no trailing zeros.

    Events' ids hold that text, so it cannot follow the ledger's spelling of recorded arguments.
    """
    if isinstance(value, dict) and depth:
        return {key: exact(item, depth - 1) for key, item in value.items()}
    if isinstance(value, list) and depth:
        return [exact(item, depth - 1) for item in value]
    if not isinstance(value, Number):
        return value
    from decimal import MAX_EMAX, MAX_PREC, MIN_EMIN, Context, Decimal

    if not isinstance(value, int | Decimal) or Decimal(repr(float(Decimal(value)))) == value:
        return value
    number = Context(prec=MAX_PREC, Emax=MAX_EMAX, Emin=MIN_EMIN).normalize(value)
    is_plain = abs(int(number.as_tuple().exponent)) <= _PLAIN_EXPONENT
    return f"{number:f}" if is_plain else str(number)


def whole_number(digits: str) -> "int | Decimal":
    return int(digits) if len(digits) <= _INT_DIGITS else _decimal(digits)


def _decimal(text: str) -> "Decimal":
    from decimal import Decimal  # only now, since few of a hook's calls have such a number

    return Decimal(text)


def timed_out() -> CowitnessError:
    return CowitnessError("timed-out", "The ledger gave the gate no answer in time.")


def _plain_number(number: "Decimal") -> int | float:
    return int(double) if (double := float(number)).is_integer() else double


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        require_distinct(key for key, _ in pairs)
    return found


def _constant(name: str) -> NoReturn:
    raise ValueError(f"it has no number {name}")


_STRICT = json.JSONDecoder(
    object_pairs_hook=_object,
    parse_float=_decimal,
    parse_int=whole_number,
    parse_constant=_constant,
)
