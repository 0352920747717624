#!/bin/sh
# A refund through the gateway. It works in the new folder $1, or in a temporary one.
set -eu
command -v mcp-server-filesystem > /dev/null || {
    echo "First run: npm install --global @modelcontextprotocol/server-filesystem" >&2
    exit 1
}
work=${1:-$(mktemp -d)/refund}
mkdir "$work" "$work/payouts"
cp -R "$(dirname "$0")/." "$work"
cd "$work"
export COWITNESS_LEDGER="$PWD/.cowitness" COWITNESS_KEYS="$PWD/.cowitness-keys"
step() { printf '\n== %s\n' "$*"; }

step "The shop's records, and the gateway, in $PWD"
python3 -c 'import sqlite3, sys; sqlite3.connect("orders.db").executescript(sys.stdin.read())' < orders.sql
: > up.log
cowitness up --listen 127.0.0.1:0 >> up.log 2>&1 &
gateway=$!
trap 'kill $gateway; wait' EXIT
trap 'exit 130' INT TERM
until url=$(sed -n 's/^Serving at //p' up.log | grep .); do
    kill -0 $gateway || { cat up.log >&2; exit 1; }
    sleep 0.2
done
grep -v Signed: up.log
token=$(cowitness connect support --json | python3 -c 'import json; print(json.loads(input())["token"])')

# This is all that the agent has: a URL and a token.
refund() {
    echo "Authorization: Bearer $token" | curl -sS -w '\n  HTTP %{http_code}\n' -H @- \
        -d "{\"path\": \"$1\", \"content\": \"$2\"}" "$url/calls/payouts/write_file"
}

step "The agent tries to refund 400.00"
refund A-17 400.00

step "It tries 40.00, which needs a person"
refund A-17 40.00
cowitness approvals
cowitness key add manager  # on this machine; `cowitness invite` would give them a passkey
cowitness approve refund/A-17 --action refund --as manager --reason "The parcel came back."

step "It calls again, and the refund is paid"
refund A-17 40.00

step "A retry gets the same answer, and pays nothing"
refund A-17 40.00

step "An auditor checks the export with the ledger's public key"
cowitness key show > ledger.key
cowitness export refunds.export
cowitness verify refunds.export --trust ledger.key
