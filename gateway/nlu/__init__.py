"""Natural language understanding: command parsing, number and time parsing, and routing."""
