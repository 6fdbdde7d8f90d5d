"""MCP client. Only `connection` imports the SDK, which uses over 30 MiB of memory."""
