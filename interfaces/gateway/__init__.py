"""The gateway over HTTP: who may call it, and its two ways in, `/mcp` and `/calls`."""
