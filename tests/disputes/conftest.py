from tests.gate.conftest import ledger

__all__ = ["ledger"]
