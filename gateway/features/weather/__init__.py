"""Weather forecasts from Open-Meteo."""
