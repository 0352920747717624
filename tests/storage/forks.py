"""Writers in processes of their own, forked so that each costs milliseconds."""

import json
import os
import signal
import traceback

from cowitness.ledger import Ledger


class Child:
    """Runs `work(acknowledge)` in a fork. An acknowledgement is one `writev` call, which nothing
    else makes, so a trace shows when it left.
    """

    def __init__(self, work):
        inbox, outbox = os.pipe()
        self.pid = os.fork()
        if self.pid == 0:
            try:
                work(
                    lambda receipt: os.writev(
                        outbox, [f"{json.dumps(receipt.to_json())}\n".encode()]
                    )
                )
                os._exit(0)
            except BaseException:  # noqa: BLE001
                traceback.print_exc()
            finally:
                os._exit(1)
        os.close(outbox)
        self._inbox = os.fdopen(inbox)
        self.receipts, self.code = [], None

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        if self.code is None:
            self.kill()

    def await_receipt(self):
        self.receipts.append(json.loads(self._inbox.readline()))

    def kill(self):
        os.kill(self.pid, signal.SIGKILL)
        return self.join()

    def join(self):
        """The exit code, which is negative for a signal."""
        with self._inbox:
            self.receipts += map(json.loads, self._inbox)
        self.code = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        return self.code


def audit(location, keys, receipts):
    """Passes only if the ledger is sound and holds every statement where its receipt says."""
    with Ledger(location, keys=keys) as ledger:
        ledger.verify(since=[json.dumps(each) for each in receipts])
