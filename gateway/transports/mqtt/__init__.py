"""MQTT transport, on a Mosquitto that the hub manages or on an external one."""
