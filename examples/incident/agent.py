"""An agent on the Python API. COWITNESS_LEDGER, _KEYS and _TRUST say where and who it is."""

import sys

from world import ACTION, ARGUMENTS, EVENT, POLICY, observe, roll_back

from cowitness.ledger import ActionRefused, Evidence, Ledger

name = sys.argv[1]
with Ledger(by=name) as ledger:
    claim, evidence = observe(name)
    ledger.attest(EVENT, claim, evidence=Evidence(**evidence))
    try:
        # The gate waits through the halt and for approvals, and lets one of the three agents in.
        with ledger.gate(EVENT, action=ACTION, policy=POLICY, arguments=ARGUMENTS, wait=3600):
            roll_back(name, **ARGUMENTS)
        print("rolled back")
    except ActionRefused as refusal:
        print(f"stood down: {refusal.message}")
