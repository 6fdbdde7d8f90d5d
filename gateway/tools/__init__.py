"""The tool framework: registry, executor, permissions, approvals, skills, MCP and subprocess tools."""
