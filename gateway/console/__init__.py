"""The web console: static pages, authentication, and HTTP access to an allowlist of admin operations."""
