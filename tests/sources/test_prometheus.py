"""An instant query as a witness, on a real Prometheus."""

import shutil
import subprocess
import time

import pytest

from tests.postgres import free_port
from tests.support import absent, eventually

ODD = ['x"} or up{a="', "x'} or up{a='", ".*", "a|web", "back\\slash", "two\nlines", "é {b} $1"]


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    """It has `errors` for each service, from a block, since a first scrape takes seconds."""
    if not (shutil.which("prometheus") and shutil.which("promtool")):
        absent("Prometheus is not installed")
    folder, port = tmp_path_factory.mktemp("prometheus"), free_port()
    now, lines = int(time.time()), []
    for name, value in {"web": 0.125, **{name: n for n, name in enumerate(ODD)}}.items():
        label = name.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
        lines.append(f'errors{{service="{label}",version="1.10"}} {value} {now}\n')
    (folder / "samples").write_text("".join(lines) + "# EOF\n")
    (folder / "prometheus.yml").touch()
    making = ["promtool", "tsdb", "create-blocks-from", "openmetrics", "samples", "data"]
    subprocess.run(making, cwd=folder, check=True, capture_output=True)
    flags = ["config.file=prometheus.yml", "storage.tsdb.path=data", "query.lookback-delta=1d"]
    flags.append(f"web.listen-address=127.0.0.1:{port}")
    with (log := folder / "log").open("w") as file:
        words = ["prometheus", *(f"--{flag}" for flag in flags)]
        with subprocess.Popen(words, cwd=folder, stderr=file) as server:
            try:
                eventually(lambda: "ready to receive" in log.read_text())
                yield f"http://127.0.0.1:{port}"
            finally:
                server.kill()


def table(url, query, more=""):
    return f"prometheus = '{url}'\nquery = '''{query}'''\n{more}"


def test_the_value_is_the_one_field_or_what_fields_makes_of_it(source, url):
    query = 'errors{service="{service}"}'
    assert source(table(url, query), rate="number").claim(service="web") == {"rate": 0.125}
    assert source(table(url, "1 > bool 0"), up="boolean").claim() == {"up": True}
    more = 'fields = { high = "value > `0.1`", version = "labels.version" }\nevidence = true'
    answer = source(table(url, query, more), high="boolean", version="text").answer(service="web")
    assert answer.claim == {"high": True, "version": "1.10"}
    assert answer.evidence[0].step == 'errors{service="web"}'
    assert "needs `fields`" in source(table(url, "1"), a="number", b="number").failure()


@pytest.mark.parametrize("matcher", ['="{s}"', "='{s}'", '=~"{s}"', " =~ 'no|{s}'"])
def test_a_value_matches_only_itself(source, url, matcher):
    asked = source(table(url, f"errors{{service{matcher}}}"), n="number")
    assert [asked.claim(s=name)["n"] for name in ODD] == list(range(len(ODD)))
    assert "no series" in asked.failure(s="w.b")


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("nothing", "no series"),
        ("errors", "8 series"),
        ("0 / 0", "NaN"),
        ("1 / 0", "Infinity"),
        ('errors{service="web"}[1d]', "not an instant vector"),
        ("sum(", "parse error"),
    ],
)
def test_anything_but_one_number_is_a_failure(source, url, query, cause):
    high = 'fields.high = "value > `1`"'
    assert cause in source(table(url, query, high), high="boolean").failure()


def test_a_partial_answer_is_a_failure(source, api):
    data = {"resultType": "scalar", "result": [1, "0"]}
    api.reply = 200, {"status": "success", "data": data, "warnings": ["a store is down"]}
    assert "a store is down" in source(table(f"{api.url}/prom/", "1", "budget = 5")).failure()
    assert api.requests[0].path == "/prom/api/v1/query?query=1&timeout=5.000"
