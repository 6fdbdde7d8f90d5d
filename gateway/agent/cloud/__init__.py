"""Cloud LLMs: the OpenAI-compatible client, its stream parser, and provider presets."""
