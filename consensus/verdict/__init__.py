"""How an event's testimony, findings and rulings give its verdict."""
