"""Records, policies, the guard and the rulebook. Pure: no I/O, clock or randomness."""
