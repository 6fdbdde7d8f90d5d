"""The tools route: LLM selection, the tool loop, confirmation, skill chains and background jobs."""
