"""Tells from what an API writes around its rows whether a file lacks some of the pages."""

import re
from typing import Any

from cowitness.common.errors import InvalidInput
from cowitness.common.text import quoted

# These match a key in lower case, with only its letters.
_WRAPPER = re.compile("(response)?meta(data)?|pageinfo|pagination|paging|links")
_FLAG = re.compile("(has)?more|hasnext(page)?|(is)?truncated")
_CURSOR = re.compile("(odata)?next(page|records)?(token|cursor|link|url|uri|marker)?|continue")
_TOTAL = re.compile("total(count|size)")


class ExportPages:
    """The pages of one file, in any order. One of them must be the last."""

    def __init__(self, file: str) -> None:
        self._file, self._total = file, 0
        self._flags: dict[str, bool] = {}
        self._cursors: dict[str, bool] = {}
        self._has_last, self._sign = False, ""

    def note(self, members: dict[str, Any]) -> None:
        """Takes what stands beside the rows of the present page."""
        for key, value in members.items():
            name = re.sub("[^a-z]", "", key.lower())
            if _WRAPPER.fullmatch(name) and isinstance(value, dict):
                self.note(value)
            elif _FLAG.fullmatch(name) and isinstance(value, bool):
                self._flags[key] = value
            elif _CURSOR.fullmatch(name):
                self._cursors[key] = bool(value)
            elif _TOTAL.fullmatch(name) and isinstance(value, int):
                self._total = max(self._total, value)

    def end_page(self) -> None:
        """A flag counts before a cursor, which some services send with the last page too."""
        signs = self._flags or self._cursors
        self._sign = next(filter(signs.get, signs), "")
        self._has_last |= not self._sign
        self._flags, self._cursors = {}, {}

    def require_all(self, rows: int | None) -> None:
        """Raises `incomplete-export` without a last page, or with fewer `rows` than the total."""
        if self._sign and not self._has_last:
            cause = f"its {quoted(self._sign)} says that more rows follow"
        elif rows is not None and rows < self._total:
            cause = f"it has {rows:,} of {self._total:,} rows"
        else:
            return
        raise InvalidInput(
            "incomplete-export",
            f"{self._file} is only a part of an export: {cause}.",
            "Put every page in one file. If this part is all you want, give its list alone.",
        )
