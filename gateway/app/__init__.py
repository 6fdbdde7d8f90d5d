"""The composition root: the container, the list of components, and the daemon's start-up."""
