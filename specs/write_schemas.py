"""Writes specs/schemas/ from the record models. A test fails when the two differ."""

import json
from pathlib import Path
from typing import Any

from cowitness.consensus.records.base import Record
from cowitness.consensus.records.kinds import KINDS

FOLDER = Path(__file__).parent / "schemas"


def schemas() -> dict[str, dict[str, Any]]:
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    latest = {model: payload_type for payload_type, model in KINDS.items()}
    return {
        _file(model): dialect | _bare(model.model_json_schema()) | {"title": payload_type}
        for model, payload_type in latest.items()
    }


def _file(model: type[Record]) -> str:
    """Where a rulebook added fields to a kind, the files of earlier versions stay as they were."""
    version = max(model.rulebooks())
    return f"{model.kind}.v{version}.json" if version > 1 else f"{model.kind}.json"


def _bare(value: Any) -> Any:
    """Without titles and docstrings, which are not part of the format."""
    if isinstance(value, list):
        return [_bare(item) for item in value]
    if not isinstance(value, dict):
        return value
    prose = {key for key in ("title", "description") if isinstance(value.get(key), str)}
    return {key: _bare(item) for key, item in value.items() if key not in prose}


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name, schema in schemas().items():
        (FOLDER / name).write_text(json.dumps(schema, indent=1, sort_keys=True) + "\n")
