"""Protocol adapters. Each decodes client messages into turn requests and encodes the turn's events."""
