"""The ledger as tools for an MCP host, on behalf of one principal."""
