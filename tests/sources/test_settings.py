"""What a source's table may hold, and which parameters it then needs."""

import pytest

from cowitness.common.toml import read_toml
from cowitness.gateway.sources import Source
from tests.support import raises

DB = 'database = "sqlite:///shop.db"\nsql = '
PROM = 'prometheus = "https://prom"\nquery = '


def read(toml):
    return Source.read(read_toml(toml), "witnesses.a")


@pytest.mark.parametrize(
    ("toml", "needs"),
    [
        ("", set()),
        (DB + "\"SELECT :a::int, :b.c, :event, '12:30;' -- :d; \\n /* :e */;\"", {"a", "b.c"}),
        ('http = "https://h/{a}.json?x={b.c}&y=1"\nbody = { z = ["{d}", 1.5] }', {"a", "b.c", "d"}),
        ('http = { env = "NOT_SET" }', set()),
        (PROM + """'up{a="{a}", b=~"x{2}-{b}"} # {c}'""", {"a", "b"}),
        ('tool = "t"\nserver = "s"\narguments = { id = "{a}", q = "{ fixed }" }', {"a"}),
        ('command = ["check", "--id={a.b}", "{c}", "${HOME}"]', {"a.b", "c"}),
    ],
)
def test_it_names_the_parameters_that_it_needs(toml, needs):
    assert read(toml).needs == needs


@pytest.mark.parametrize(
    ("toml", "cause"),
    [
        (DB + '"SELECT 1; DROP TABLE orders"', "sql: it takes one statement"),
        (DB + '"DELETE FROM orders"', "sql: it takes a query"),
        (DB + "\"SELECT 1 WHERE id = ':order'\"", "with no quotes"),
        (DB + "\"SELECT 1 WHERE id LIKE '%:order%'\"", "with no quotes"),
        (DB + "\"SELECT 1 WHERE id = '{order}'\"", "with no quotes"),
        (DB + '"SELECT * FROM {table}"', "not in braces"),
        (DB + "\"SELECT 'it\\\\'s :order'\"", "a quote is not closed"),
        ('http = "https://{host}/orders"', "http: "),
        ('http = "https://pay{rest}"', "only in the path"),
        ('http = "https://pay:{port}/"', "http: "),
        ('http = "https://{user}@pay/"', "only in the path"),
        ('http = "https://pay/?{name}=1"', "only in the path"),
        ('http = "https://pay/%2{rest}"', "only in the path"),
        ('http = "https://pay/#{part}"', "no # or space"),
        ('http = "file:///etc/passwd"', "http:// or https://"),
        ('http = "https://pay"\nheaders = { X-Order = "{order}" }', "not stand in a header"),
        ('http = "https://pay"\nmethod = "DELETE"', "method: "),
        ('http = "https://pay"\nmethod = "GET"\nbody = {}', "sent with POST"),
        ('http = "https://pay"\nbody = { sql = "SELECT {x}" }', "a whole value"),
        ('http = "https://pay"\nbody = { "{x}" = 1 }', "in a key"),
        ('http = "https://pay"\nbody = { x = 0.12345678901234567890 }', "in quotes"),
        ('http = "https://pay"\nfields = { owed = "a..b" }', "not JMESPath"),
        (PROM + "'rate(up[{window}])'", "only in a matcher"),
        (PROM + "'up > {limit}'", "only in a matcher"),
        (PROM + "'up{job=`{job}`}'", "only in a matcher"),
        (PROM + """'label_replace(up, "a", "b", "c", "{x}")'""", "only in a matcher"),
        (PROM + """'up{job=~"[{x}]"}'""", "in [ ]"),
        ('command = ["{program}"]', "the program"),
        ('command = ["sh", "-c", "{script}"]', "command: "),
        ('command = ["sh", "-c", "cd /; {script}"]', "in a script"),
        ('sql = "SELECT 1"', "`sql` needs `database`"),
        ('database = "sqlite:///shop.db"', "`database` goes with `sql`"),
        ('model = "test"\ncommand = ["true"]', "not both"),
    ],
)
def test_a_mistake_is_an_error_when_the_file_is_read(toml, cause):
    with raises("bad-config") as error:
        read(toml)
    assert error.value.message.startswith("witnesses.a")
    assert cause in error.value.message


@pytest.mark.parametrize("toml", [DB + '"SELECT 1"', 'command = ["check", "{order}"]'])
def test_a_verifier_looks_nothing_up(toml):
    with pytest.raises(ValueError, match="a verifier"):
        read(toml).check_role("verifier")


@pytest.mark.parametrize(
    "toml",
    [
        'sql = "SELECT 1"\ndatabase = "postgresql://ann:hunter2@rest-of-it@127.0.0.1/shop"',
        'sql = "SELECT 1"\ndatabase = "postgresql://ann:hunter2"',
        'sql = "SELECT 1"\ndatabase = "nothing://ann:hunter2@127.0.0.1/shop"',
        'sql = "SELECT 1"\ndatabase = "host=127.0.0.1 password=hunter2"',
        'http = "http://pay.invalid/?token=hunter2"',
        'http = "https://pay.invalid/"\nheaders = { Key = "hunter2\\nX: y" }',
    ],
)
def test_an_unusable_secret_is_refused_and_not_repeated(source, toml):
    with raises("bad-config") as error:
        source(toml)
    assert "hunter2" not in str(error.value)
