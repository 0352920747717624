"""The parts of test_state_machine.py: a model, the moves that people try, and a real ledger."""
