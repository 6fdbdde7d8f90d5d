"""The voice WebSocket transport."""
