"""The one family of exceptions. It lives in the lowest layer so that every layer can raise it."""

from cowitness.common.quick_typing import Any


class CowitnessError(Exception):
    """`code` is stable and meant for programs; `message` names the cause; `hint` is the way out."""

    def __init__(self, code: str, message: str, hint: str = "") -> None:
        super().__init__(code, message, hint)
        self.code = code
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.message} {self.hint}".rstrip()

    def to_json(self) -> dict[str, Any]:
        return {"code": self.code, "message": self.message, "hint": self.hint}


class InvalidInput(CowitnessError):
    """The input is malformed or past a limit. Nothing was written."""


class NotFound(CowitnessError):
    """There is no such thing, or the reader may not know of it."""


class Refused(CowitnessError):
    """The input is well formed, but the rules do not allow it."""


class ActionRefused(Refused):
    """The gate did not let an action start."""


class VerificationFailed(CowitnessError):
    """A signature, hash or verdict does not hold. `index` names the entry, where one is known."""

    def __init__(self, code: str, message: str, hint: str = "", index: int | None = None) -> None:
        super().__init__(code, message, hint)
        self.index = index

    def to_json(self) -> dict[str, Any]:
        return {**super().to_json(), "index": self.index}


class Unavailable(CowitnessError):
    """The database, server or disk failed. A write may have landed; sending it again is safe."""

    damaged = False
    """Whether a database's own file is corrupt. To an audit that is a fault, and no outage."""


def fit_to_show(error: BaseException) -> CowitnessError:
    """Leaves out the text of any other library's error, which might hold a secret."""
    other = CowitnessError("internal", f"It failed with {type(error).__name__}.")
    return error if isinstance(error, CowitnessError) else other


def missing_extra(extra: str, purpose: str) -> InvalidInput:
    return InvalidInput(
        "missing-extra",
        f"{purpose} needs the '{extra}' extra.",
        hint=f'In a clone of cowitness, run: pip install ".[{extra}]"',
    )
