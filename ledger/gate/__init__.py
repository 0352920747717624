"""The actor's side of the gate: it asks for an authorisation, acts, and records the outcome."""
