"""Generates images with an OpenAI-compatible API, and stores them."""
