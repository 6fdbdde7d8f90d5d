"""Routes a request to chat or tools, using patterns, a classifier, the skills and the previous turn."""
