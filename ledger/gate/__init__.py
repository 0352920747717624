"""The client's side of the gate: what actors ask and get, and what people sign about actions."""
