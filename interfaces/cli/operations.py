"""Commands for whoever runs a ledger: cosigners, backups, rollbacks."""

import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from cowitness.interfaces.cli.options import JsonOption, KeysOption, LedgerOption, duration
from cowitness.interfaces.cli.output import report, say
from cowitness.ledger import InvalidInput, Ledger, Unavailable
from cowitness.ledger.views import Cosigning


def cosign(
    policy: Annotated[
        Path, Argument(metavar="POLICY", help="A tlog-policy file with the cosigners' URLs.")
    ],
    every: Annotated[
        str | None, Option(metavar="1m", help="Go on at this interval, until Ctrl-C.")
    ] = None,
    as_json: JsonOption = False,
    location: LedgerOption = None,
    keys: KeysOption = None,
) -> None:
    """Collect cosignatures on the present checkpoint. Exits with 1 if they make no quorum."""
    pause = None if every is None else duration(every)
    if pause == 0:
        raise InvalidInput("bad-duration", "The interval is zero.", "Write it like 30s or 1m.")
    with Ledger(location, keys=keys) as ledger:
        if pause is None:
            result = ledger.cosign(policy)
            _report_cosigning(result, as_json)
            raise Exit(0 if result.quorum else 1)
        with suppress(KeyboardInterrupt):
            while True:
                try:
                    _report_cosigning(ledger.cosign(policy), as_json)
                except Unavailable as error:
                    say(f"warning ({error.code}): {error}", err=True)
                sys.stdout.flush()
                time.sleep(pause)


def _report_cosigning(result: Cosigning, as_json: bool) -> None:
    report(
        result,
        as_json,
        f"{result.size} entries, cosigned by {', '.join(result.cosigners) or 'no one'}. "
        f"The quorum is {'met' if result.quorum else 'NOT met'}.",
        *(f"  {each.cosigner}: {each.message} {each.hint}".rstrip() for each in result.failures),
    )
