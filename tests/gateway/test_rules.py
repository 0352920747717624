"""The rules file: which rule takes a call, and which event it names."""

from decimal import Decimal
from itertools import product

import pytest

from cowitness.gateway.calls import ToolCall, read_object
from cowitness.gateway.rules import Rules
from cowitness.gateway.templates import EventTemplate, Template
from tests.gateway.staging import PUSH, REFUND, read_rules, write_rules
from tests.support import raises


def gated(tool, event, policy="p"):
    return f'[tools.{tool}]\npolicy = "{policy}"\nevent = "{event}"\n'


def event(template, secret="", **arguments):
    return EventTemplate(template).fill(ToolCall("t", arguments), secret)


@pytest.mark.parametrize("tool", ["refund", "REFUND", "ｒefund"])
def test_a_tool_is_named_without_case(tool, tmp_path):
    assert read_rules(tmp_path).gate_for(ToolCall(tool, {})).policy == "refunds"


@pytest.mark.parametrize("tool", ["refund ", "refund\0", "re\u200bfund", "", None, ["refund"]])
def test_a_name_that_a_server_might_tidy_is_refused(tool):
    with raises("bad-call"):
        ToolCall.of(tool, {})


def test_the_default_takes_what_no_rule_does(tmp_path):
    others = [ToolCall("read", {}), ToolCall("shell", {"command": "ls"}), ToolCall("shell", {})]
    for call in others:
        assert read_rules(tmp_path).gate_for(call) is None
        with raises("denied-tool"):
            read_rules(tmp_path, default="deny").gate_for(call)


def test_exact_names_come_before_wildcards_and_then_the_first_match_wins(tmp_path):
    rules = read_rules(
        tmp_path,
        """
        [tools."git_*"]
        allow = true
        [[tools.git_reset]]
        match = { hard = true, "options.depth" = [1, 2.5] }
        allow = false
        [[tools.git_reset]]
        policy = "p"
        event = "reset"
        """,
        default="deny",
    )
    assert rules.gate_for(ToolCall("git_log", {})) is None
    assert rules.gate_for(ToolCall("git_reset", {"hard": True})).policy == "p"
    with raises("denied-tool"):
        rules.gate_for(ToolCall("git_reset", {"hard": True, "options": {"depth": Decimal("2.5")}}))


def test_a_gate_matches_text_without_case_and_leave_matches_to_the_letter(tmp_path):
    assert read_rules(tmp_path).gate_for(ToolCall("shell", {"command": "GIT push\nls"}))
    rules = read_rules(tmp_path, '[tools.ls]\nmatch = {path = "tmp"}\nallow = true', default="deny")
    with raises("denied-tool"):
        rules.gate_for(ToolCall("ls", {"path": "TMP"}))


@pytest.mark.parametrize(
    ("tool", "arguments", "code"),
    [
        ("shell", {"command": ["git push"]}, "bad-call"),
        ("shell", {"Command": "git push"}, "bad-call"),
        ("shell", {"command": "ls", "COMMAND": "git push"}, "bad-call"),
        ("refund", {"amount": 40, "Amount": 4000}, "duplicate-key"),
    ],
)
def test_an_argument_that_a_tool_might_read_otherwise_is_refused(tool, arguments, code, tmp_path):
    with raises(code):
        read_rules(tmp_path).gate_for(ToolCall(tool, arguments))


def test_a_retry_names_the_same_event_however_it_spells_a_number():
    assert {event("r/{n}", n=n) for n in (7, "7", Decimal("7.0"))} == {"r/7"}


def test_a_value_cannot_add_a_part_to_an_id():
    values = ["a/b", "a%2Fb", "a b", "a\n", "é"]
    ids = [event("r/{n}", n=n) for n in values]
    assert ids == ["r/a%2Fb", "r/a%252Fb", "r/a%20b", "r/a%0A", "r/%C3%A9"]


def test_a_digest_hides_a_value_and_the_secret_stops_guessing():
    # The second case of RFC 4231.
    hidden = event("r/{a.b:digest}", "Jefe", a={"b": "what do ya want for nothing?"})
    assert hidden == "r/5bdcc146bf60754e6a042426089575c7"


@pytest.mark.parametrize("arguments", [{}, {"n": None}, {"n": ""}])
def test_an_id_needs_its_argument(arguments):
    with raises("bad-call"):
        event("r/{n}", **arguments)


def test_a_value_stays_text_in_a_question():
    call = ToolCall("t", {"n": "{m}\x1b[2J", "m": "secret"})
    assert Template("Is {n} right?").fill(call, "") == "Is {m}\\x1b[2J right?"


def test_templates_that_can_give_one_id_are_all_found():
    fixed = ["", "a", "b", "ab", "a/"]
    texts = [*fixed, *(f"{start}{{n}}{end}" for start, end in product(fixed, repeat=2))]
    values = ["".join(each) for size in (1, 2, 3) for each in product("ab/", repeat=size)]
    ids = {text: {event(text, n=value) for value in values} for text in texts}
    pairs = [(one, other) for one, other in product(texts, repeat=2) if ids[one] & ids[other]]
    assert len(pairs) > 2 * len(texts)
    assert all(EventTemplate(one).overlaps(EventTemplate(other)) for one, other in pairs)


def test_rules_may_keep_apart_or_share_an_event_on_purpose(tmp_path):
    events = {"a": "refund/{n}", "b": "refund/{n}", "c": "refund/big/{n}", "d": "refunds/{n}"}
    assert len(read_rules(tmp_path, "".join(gated(*each) for each in events.items())).rules) == 4


@pytest.mark.parametrize(
    ("tools", "cause"),
    [
        (gated("a", "r-{n}") + gated("b", "r-big-{n}"), "could turn 'r-{n}' of a"),
        (gated("a", "r/{n}") + gated("b", "r/all"), "could turn"),
        (gated("a", "r/{order}") + gated("b", "r/{customer}"), "could turn"),
        (gated("a", "shell/{n}") + PUSH, "could turn"),
        (gated("a", "r/{n}") + gated("b", "r/{n}", "q"), "need one policy"),
        (gated("a", "r/{m}-{n}"), "put a slash between"),
        (gated("a", "r/{n:hash}"), "braces"),
        (gated("a", "a") + gated("A", "b"), "listed twice"),
        (gated("a", "a") + 'question = "?"', "question goes with open = true"),
        (REFUND + "polcy = 1", "tools.refund: a rule has no setting 'polcy'"),
        (REFUND + "allow = true", "a rule with `allow` has no setting 'policy'"),
        (REFUND + "witnesses = 2", "witnesses takes a list"),
        (REFUND + "repeat = true", "no setting 'repeat'"),
        (REFUND + "labels = { n = 1 }", "each label takes text"),
        (REFUND + "match = { a.b = 1 }", "quote a name"),
        (REFUND + "match = { a = [] }", "one or more values"),
        ('[tools.a]\nallow = "no"', "allow takes true or false"),
        ('[tools.a]\npolicy = "p"', "give it an event"),
        ("[tools.a]", "give it a policy"),
        ("[[tools.a]]\nallow = true\n[[tools.a]]\nallow = false", "put it last"),
        ("tools.a = 1", "a rule is a table"),
        ("[tool.a]", "no setting 'tool'"),
        ("[tools", "line 3|end of document"),
        pytest.param("#" * 2**20, "at most 1 MiB", id="large"),
        pytest.param("a" + ".a" * 100 + " = 1", "more than 64 parts", id="dotted"),
    ],
)
def test_a_mistake_is_named(tools, cause, tmp_path):
    with raises("bad-rules") as caught:
        read_rules(tmp_path, tools)
    assert any(each in caught.value.message for each in cause.split("|")), caught.value


@pytest.mark.parametrize("settings", [{"default": "maybe"}, {"wait": 86_401}, {"wait": "nan"}])
def test_the_default_is_stated_and_the_wait_is_bounded(settings, tmp_path):
    with raises("bad-rules"):
        read_rules(tmp_path, **settings)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_is_read(encoding, tmp_path):
    path = write_rules(tmp_path)
    path.write_bytes(path.read_text().replace("\n", "\r\n").encode(encoding))
    assert [rule.tool for rule in Rules.read(str(path)).rules] == ["refund", "shell"]


@pytest.mark.parametrize(
    ("number", "in_an_id"),
    [
        # As release 0.2 spelled them.
        ("7.0", "7"),
        ("-0.0", "0"),
        ("0.10", "0.1"),
        ("1e-7", "1e-07"),
        ("1e23", "99999999999999991611392"),
        ("100000000000000000000000", "100000000000000000000000"),
        ("1152921504606847000", "1152921504606847000"),
        # It refused these.
        ("1152921504606846977", "1152921504606846977"),
        ("1152921504606846977.00", "1152921504606846977"),
        ("0.10000000000000000000010", "0.1000000000000000000001"),
        ("1e999999", "1E+999999"),
    ],
)
def test_a_number_has_one_spelling_in_an_id_for_good(number, in_an_id):
    call = ToolCall("t", read_object(f'{{"n": {number}}}'.encode()))
    assert EventTemplate("{n}").fill(call, "") == in_an_id


def test_a_whole_call_is_spelled_as_in_release_0_2_and_apart_from_any_other():
    def spelling(number):
        return ToolCall(
            "T", read_object(f'{{"z": [{number}, true], "a": "é"}}'.encode())
        ).spelling()

    assert spelling("2.50") == '["t", {"a": "é", "z": [2.5, true]}, null]'
    assert spelling("1e23") != spelling("99999999999999991611392")
