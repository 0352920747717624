"""The deployment of a shop, and a way to write it with changes."""

from pathlib import Path

SHOP = """
url = "https://gate.example.com"

[people]
ann = { teams = ["finance"] }
bob = { teams = ["finance"] }

[agents]
support = { owner = "bob" }

[witnesses.orders]
database = { env = "ORDERS_URL" }
sql = "SELECT owed FROM orders WHERE id = :order"

[witnesses.payments]
http = "https://pay.internal/orders/{order}"
fields = { owed = "refund.amount" }

[policies.refunds]
panel = ["orders", "payments"]
rule = "unanimous"
fields.owed = { type = "number", within = 0.01 }
actions.refund = { when = ["arguments.amount > 0", "arguments.amount <= owed"] }

[servers.shop]
url = "https://shop.internal/mcp"
headers = { Authorization = { env = "SHOP_TOKEN" } }
default = "deny"
tools."read_*" = { allow = true }
tools.refund = { policy = "refunds", event = "refund/{order}" }

[notify.finance]
apprise = { env = "SLACK_URL" }
"""
ANN = 'ann = { teams = ["finance"] }\n'


def write(folder, *changes, more=""):
    """`changes` are pairs of old and new text."""
    text = SHOP
    for old, new in zip(changes[::2], changes[1::2], strict=True):
        assert text.count(old) == 1, old
        text = text.replace(old, new)
    (path := Path(folder, "cowitness.toml")).write_text(text + more)
    return path
