"""The time and date, at home and elsewhere, and date arithmetic."""
