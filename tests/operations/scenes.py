"""What the tests of operations share."""

import shutil
import subprocess

from cowitness.ledger import Ledger
from cowitness.signing.checkpoints import Checkpoint


def start(location, keys):
    ledger = Ledger.init(location, keys=keys)
    ledger.enroll("a", "b", "c")
    return ledger


def agree(ledger, event, text="down"):
    with ledger.batch() as batch:
        batch.open(event, ["a", "b"])
        batch.attest(event, {"status": text}, by="a")
        batch.attest(event, {"status": text}, by="b")
    return batch.receipts[-1]


def size(ledger):
    return Checkpoint.peek(ledger.checkpoint().encode()).size


def copy_keys(keys, to):
    """Another machine's keyring: the same keys, and none of the checkpoints beside them."""
    return shutil.copytree(keys, to, ignore=shutil.ignore_patterns("@checkpoints"))


def files_holding(folder, text):
    """Read in another process: closing a file here would drop SQLite's locks on it."""
    wanted = text if isinstance(text, bytes) else text.encode()
    files = [path for path in folder.rglob("*") if path.is_file()]
    return [path.name for path in files if wanted in subprocess.check_output(["cat", path])]
