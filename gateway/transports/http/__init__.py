"""HTTP API for devices. `api` authenticates and routes requests; the other modules are endpoints."""
