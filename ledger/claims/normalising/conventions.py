"""A writer's date order and decimal mark, and the errors for values that cannot be read."""

from dataclasses import dataclass
from typing import Literal

from cowitness.common.errors import InvalidInput
from cowitness.common.text import quoted

DateOrder = Literal["dmy", "mdy"]
DecimalMark = Literal[".", ","]
Setting = Literal["date_order", "decimal", "zone", ""]


@dataclass(frozen=True, slots=True)
class Conventions:
    """How the writer orders dates and marks decimals. `None` means that it is not known."""

    date_order: DateOrder | None = None
    decimal: DecimalMark | None = None
    zone: str | None = None
    """The zone or the offset that the value's column names, as in "Created (UTC)"."""

    def __post_init__(self) -> None:
        if self.date_order not in (None, "dmy", "mdy"):
            raise InvalidInput(
                "bad-option", f"{quoted(self.date_order)} is not a date order.", "Use dmy or mdy."
            )
        if self.decimal not in (None, ".", ","):
            raise InvalidInput(
                "bad-option", f"{quoted(self.decimal)} is not a decimal mark.", "Use '.' or ','."
            )


class Unreadable(Exception):
    """The value holds nothing of the wanted type. `reason` continues a sentence about it."""

    def __init__(self, reason: str = "", hint: str = "", setting: Setting = "") -> None:
        super().__init__(reason)
        self.reason, self.hint, self.setting = reason, hint, setting


class Ambiguous(Unreadable):
    """The value has several readings. `setting` names what would choose one, if anything would."""
