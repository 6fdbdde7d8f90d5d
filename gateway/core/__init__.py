"""Foundations that import no other package: settings, paths, errors, time, injection, declarations."""
