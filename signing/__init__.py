"""Keys, canonical JSON, signed envelopes and signed notes."""
