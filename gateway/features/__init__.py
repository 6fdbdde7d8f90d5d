"""One package per feature. Features do not import each other."""
