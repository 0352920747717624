"""Where private keys are kept, and how each kind of place signs."""
