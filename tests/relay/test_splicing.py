"""A value is read or changed in a line of JSON, and nothing else is."""

import json

from hypothesis import given
from hypothesis import strategies as st

from cowitness.gateway.splicing import items, replaced, text_at, without

KEYS = st.sampled_from(["id", "a", "é", '"', "}", "\\", ""])
PLAIN = st.none() | st.integers() | KEYS
VALUES = PLAIN | st.lists(PLAIN, max_size=3) | st.dictionaries(KEYS, PLAIN, max_size=3)


@given(st.dictionaries(KEYS, VALUES), KEYS, KEYS, VALUES, st.sampled_from([None, 1]), st.booleans())
def test_it_agrees_with_decoding(message, outer, inner, value, indent, in_ascii):
    line = json.dumps(message, indent=indent, ensure_ascii=in_ascii).encode() + b"\n"
    old = message.get(outer)
    new = (old if isinstance(old, dict) else {}) | {inner: value}
    changed = replaced(line, [outer, inner], value)
    assert json.loads(changed) == message | {outer: new}
    assert json.loads(text_at(changed, outer, inner)) == value
    assert json.loads(without(line, outer)) == {k: v for k, v in message.items() if k != outer}
    assert bool(text_at(line, outer)) == (outer in message)
    if isinstance(old, list):
        assert list(map(json.loads, items(text_at(line, outer)))) == old


def test_other_bytes_stay():
    line = b'{"n": [1e400, 0.10000000000000000001], "x":{"id":7}, "\\u0069d" : 1 }\r\n'
    assert replaced(line, ["id"], "new") == line.replace(b": 1 ", b': "new" ')
