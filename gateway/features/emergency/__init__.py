"""The fixed answer to an emergency, and the alert to the household."""
