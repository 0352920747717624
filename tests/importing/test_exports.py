"""Tables as spreadsheets, crowd platforms and scripts export them."""

import json
import zipfile

import pytest

from cowitness.interfaces.cli import main
from cowitness.ledger import Ledger
from tests.importing import test_tables, test_testimony
from tests.importing.test_tables import cells, claims, refusal
from tests.importing.test_testimony import claims as said
from tests.importing.test_testimony import values

save, workbook, load = test_tables.save, test_tables.workbook, test_testimony.load


@pytest.mark.parametrize(
    "error",
    ["#N/A", "#DIV/0!", "#NAME?", "#SPILL!", "#ERROR!", "#NV", "#¡VALOR!", "Err:502", "########"],
)
def test_a_spreadsheets_error_is_unreadable_in_every_format(save, workbook, error):
    for write in (
        lambda: save(f"event,agent,n\ne,a, {error}\n"),
        lambda: save(json.dumps({"event": "e", "agent": "a", "n": error})),
        lambda: workbook(data=[["event", "agent", "n"], ["e", "a", error]]),
    ):
        path = write()
        assert f"n: The cell shows the spreadsheet error {error}" in str(refusal(claims, path))
        if error == "#N/A":  # what follows does not depend on which error it is
            assert claims(path, skip_unreadable=True) == claims(path, ignore=("n",)) == [None]
    assert "column event" in refusal(claims, save(f"event,agent\n{error},a\n")).message


@pytest.mark.parametrize("text", ["#1", "#WIN!", "N/A", "#N/A at first", "###"])
def test_text_that_is_like_an_error_is_text(save, text):
    assert claims(save(f"event,agent,n\ne,a,{text}\n")) == [{"n": text}]


@pytest.mark.parametrize("separator", "\t,;|")
@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1), (0, 2, 1)])
def test_stray_quotation_marks_swallow_no_rows(save, separator, order):
    rows = [("event", "agent", "n"), ("e", "a", '"win now'), ("e", "b", "x"), ("e", "c", 'bye"')]
    path = save("".join(separator.join(row[at] for at in order) + "\n" for row in rows))
    error = refusal(cells, path)
    assert "row 2 has a quotation mark that closes in row 4" in error.message
    assert "--no-quotes" in error.hint
    assert [row["n"] for row in cells(path, quotes=False)] == ['"win now', "x", 'bye"']
    assert len(cells(path, quotes=True)) == 1


def test_stray_quotation_marks_join_no_cells_of_one_row(save):
    path = save('event\tagent\tm\tn\ne\ta\t"win now\tbye"\n')
    assert "--no-quotes" in refusal(cells, path).hint


@pytest.mark.parametrize(
    ("separator", "text"),
    [(",", "Hello\nyes, no, maybe"), (",", "a\n1,000"), ("\t", "if x:\n\t\ty"), ("\t", "a\tb")],
)
def test_a_quoted_cell_may_hold_lines_and_separators(save, separator, text):
    path = save("event,agent,n\ne,a,".replace(",", separator) + f'"{text}"\n')
    assert claims(path) == [{"n": text}]


@pytest.mark.parametrize("gap", ["\xa0", "\u202f", "\u2009", "\u3000", " \u200b", "\xad \u200e"])
def test_spaces_that_look_the_same_are_the_same(load, gap):
    _, (event,) = load(f"event,agent,n\ne 1,a,disk full\ne{gap}1,b,disk{gap}full\n")
    assert values([event], "n") == ["disk full", "disk full"]
    assert event.rows[1].spelled == {"n": f"disk{gap}full"}


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        ("it's  full", "spacing"),
        ("it's full_x000D_", "spacing"),
        ("it\u2019s full", "quotation marks"),
        ("It's Full", "case"),
        ("it's fu\u200dll", "invisible"),
        ("\x1b[32mit's full\x1b[0m", "invisible"),
    ],
)
def test_values_that_look_alike_are_noted(load, other, cause):
    testimony, _ = load(f"event,agent,Cause\ne,a,it's full\ne,b,{other}\ne,c,dns\n")
    (note,) = testimony.notes
    assert "values of 'Cause' look alike" in note
    assert cause in note


def test_a_workbooks_escapes_are_undone(workbook):
    texts = ["a_x000D_\nb", "a_x000D_b", "a_x000d__x000A_b_x000D_", "_xD83D__xDE00_"]
    path = workbook(data=[["event", "agent", "n"], *(["e", n, t] for n, t in enumerate(texts))])
    assert [claim["n"] for claim in claims(path)] == ["a\nb", "a\nb", "a\nb", "😀"]


@pytest.mark.parametrize(
    ("part", "says"),
    [("xl/workbook.xml", "Strict Open XML"), ("xl/workbook.bin", "xlsb"), ("content.xml", "ods")],
)
def test_other_kinds_of_workbook_are_named(tmp_path, part, says):
    with zipfile.ZipFile(tmp_path / "book.xlsx", "w") as archive:
        archive.writestr(part, '<workbook xmlns="http://purl.oclc.org/ooxml/spreadsheetml/main"/>')
    assert says in refusal(cells, tmp_path / "book.xlsx").message


def test_a_markdown_tables_rule_is_no_row(save):
    path = save("| event | agent | n |\n|---|:--|--:|\n| e | a | 1 |\n")
    assert cells(path) == [{"event": "e", "agent": "a", "n": "1"}]


CROWD = "HITId,WorkerId,AssignmentId,Seconds,Label\n" + "".join(
    f"h{n // 3},w{n % 3},id{n},{n % 2 if n < 3 else n},{'cat' if n % 4 else 'dog'}\n"
    for n in range(18)
)
CROWD_KEYS = {"event_column": "hitid", "agent_column": "workerid"}


def test_columns_that_split_every_vote_are_named_and_can_be_left_out(load):
    (note,) = load(CROWD, **CROWD_KEYS)[0].notes
    assert ": AssignmentId, Seconds. " in note
    testimony, events = load(CROWD, **CROWD_KEYS, fields_kept=("LABEL",))
    assert (testimony.notes, events[0].rows[0].claim) == ((), {"label": "dog"})
    assert "lable" in refusal(load, CROWD, **CROWD_KEYS, fields_kept=("lable",)).message


WIDE = "event,Ann,GPT-4,cy\ne1,1.50,1.50,2\ne2,,3,4\n"
WIDE_JSON = (
    '{"event": "e1", "Ann": 1.5, "GPT-4": 1.5, "cy": 2}\n'
    '{"event": "e2", "Ann": null, "GPT-4": 3, "cy": 4}'
)


def agents(events):
    return [row.agent for row in events[0].rows]


@pytest.mark.parametrize("table", [WIDE, WIDE_JSON])
def test_a_wide_table_is_its_long_form(load, table):
    long = "event,agent,n\ne1,Ann,1.5\ne1,GPT-4,1.5\ne1,cy,2\ne2,Ann,\ne2,GPT-4,3\ne2,cy,4\n"
    fields = {"N": "number"}
    assert said(load(table, wide="n", fields=fields)[1]) == said(load(long, fields=fields)[1])
    assert "--wide FIELD" in refusal(load, table).hint
    assert agents(load(table, wide="n", ignore=("cy",))[1]) == ["Ann", "GPT-4"]
    assert agents(load(table, wide="n", fields_kept=("cy",))[1]) == ["cy"]
    assert "Leave --wide out" in refusal(load, long, wide="n").hint


def test_wide_is_not_suggested_for_a_table_with_a_row_for_each_agent(load):
    assert "--wide" not in refusal(load, "event,worker,n\ne,a,x\ne,b,x\n").hint


@pytest.mark.parametrize("remarks", [("", "", ""), ("", "recheck", ""), ("seen",) * 3, "123"])
def test_a_wide_tables_column_of_remarks_is_no_witness(load, remarks):
    rows = zip(["cat,cat,dog", "dog,dog,", "cat,cat,"], remarks, strict=True)
    table = "event,a,b,c,Notes\n" + "".join(f"e{n},{x},{y}\n" for n, (x, y) in enumerate(rows))
    assert refusal(load, table, wide="label").message.endswith("like remarks: Notes.")
    assert agents(load(table, wide="label", ignore=("notes",))[1]) == ["a", "b", "c"]
    assert agents(load(table, wide="label", fields_kept=("a", "notes"))[1]) == ["a", "Notes"]


def test_a_skipped_row_does_not_make_a_witness_of_a_column_of_remarks(load):
    table = "event,a,b,Notes\ne1,x,x,one\ne2,x,x,two\ne3,x,x,three\ne1,x,x,x\n"
    error = refusal(load, table, wide="label", skip_conflicting=True)
    assert error.message.endswith("like remarks: Notes.")


def test_under_a_tolerance_a_wide_tables_agents_need_share_no_value(load):
    table = "event,a,b,c\n" + "".join(f"e{n},{n},{n},{n}.1\n" for n in range(3))
    near = {"n": {"type": "number", "within": 1}}
    assert agents(load(table, wide="n", fields=near)[1]) == ["a", "b", "c"]


def test_conflicting_rows_are_all_counted_and_can_abstain(load):
    rows = ["e,a,1,x", "e,a,2,x", "e,a,3,x", "f,a,1,x", "f,a,2,x", "f,b,1,x", "f,b,1,x"]
    table = "\n".join(["event,agent,n,m", *rows, "g,b,1,x", "g,b,,x"])
    error = refusal(load, table)
    assert "3 such pairs, from a (2), b (1). They differ in: n." in error.message
    testimony, events = load(table, skip_conflicting=True)
    assert [claim for *_, claim in said(events)] == [None, None, {"n": "1", "m": "x"}, None]
    assert (testimony.conflicting, testimony.repeated, testimony.rows) == (3, 1, 4)


def test_the_flags_reach_the_readers(tmp_path, capsys):
    table, where = tmp_path / "wide.tsv", str(tmp_path / "ledger")
    table.write_text('id\ta\tb\tc\td\ne\t"x\t"x\ty\tz\ne\t"x\t"x\tw\tz\n')
    Ledger.init(where).close()
    flags = (
        "--event-column id --wide n --no-quotes --skip-conflicting --field a --field b --field c"
    )
    assert main(["import", str(table), "--ledger", where, *flags.split()]) == 0
    assert "1 pair of conflicting rows" in capsys.readouterr().out
    with Ledger(where) as ledger:
        assert ledger.status("e").claim == {"n": '"x'}
