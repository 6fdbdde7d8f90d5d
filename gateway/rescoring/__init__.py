"""Corrects ASR hypotheses with what the hub knows: its commands, and the household's vocabulary."""
