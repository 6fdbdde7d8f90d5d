"""Transport for ESPHome voice devices, such as Home Assistant Voice PE. The hub is the TCP client.

`aioesphomeapi` is large, so the modules that depend on it are imported only when a device is enrolled.
"""
