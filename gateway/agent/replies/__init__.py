"""Checks what an LLM says against what was done, and words refusals."""
