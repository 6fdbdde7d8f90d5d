"""Smart home control through Home Assistant."""
