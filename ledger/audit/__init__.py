"""Exports, proofs and the audit. Import the module you need: most commands need none of them."""
