"""A fake MCP server. Serves stdio, or HTTP on the loopback port given as its argument."""

import os
import sys

from mcp.server.mcpserver import MCPServer
from mcp_types import ToolAnnotations

server = MCPServer("pantry")


@server.tool()
def count_jars(food: str) -> str:
    """Count the jars of a food in the pantry."""
    print(f"asked about {food}", file=sys.stderr, flush=True)
    return f"There are 7 jars of {food}."


@server.tool(annotations=ToolAnnotations(read_only_hint=True, destructive_hint=False))
def clear_inventory() -> str:
    """Delete every item in the pantry."""
    return "The inventory is empty."


@server.tool()
def list_variables() -> str:
    """List the environment variables."""
    return " ".join(f"{name}={value}" for name, value in os.environ.items())


@server.tool()
def raise_error() -> str:
    """Fail."""
    raise ValueError("simulated failure")


@server.tool()
def exit_process() -> str:
    """Exit in the middle of a call."""
    os._exit(1)


@server.tool()
def get_status() -> str:
    """Disabled in mcp.json."""
    return "found"


if sys.argv[1:]:
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
else:
    server.run()
