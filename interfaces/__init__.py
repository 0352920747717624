"""The command line, HTTP service, MCP server and console: thin clients with no rules."""
