"""Tells a caller what the hub can do for them."""
