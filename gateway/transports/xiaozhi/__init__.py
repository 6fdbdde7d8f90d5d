"""Transport for devices that run the unmodified xiaozhi firmware (78/xiaozhi-esp32)."""
