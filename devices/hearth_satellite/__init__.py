"""A Linux voice device for a Hearth hub. It uses only the documented protocols and imports no hub code.

Start at `satellite.py`, which combines `state_machine.py` (behaviour) and `connection.py` (reconnection).
"""

__version__ = "0.1.0"
