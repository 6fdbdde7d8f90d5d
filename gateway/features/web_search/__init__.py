"""Web search through SearXNG. It forwards each query, so it counts as external even on the LAN."""
