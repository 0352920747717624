from tests.gate.conftest import enrolled, ledger

__all__ = ["enrolled", "ledger"]
