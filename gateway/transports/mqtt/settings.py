"""The `[mqtt]` settings section."""

from gateway.core.settings_fields import BrokerUrl, Name, Port, Section, SettingsExtension, VariableName


class MqttSettings(Section):
    enabled: bool = True
    port: Port = 8883
    url: BrokerUrl | None = None
    username: Name = "admin"
    password_env: VariableName = "HEARTH_MQTT_PASSWORD"
    ca_file: Name | None = None

    @property
    def is_managed_broker(self) -> bool:
        return self.enabled and not self.url

    def get_listening_ports(self) -> dict[str, int]:
        return {"mqtt.port": self.port} if self.is_managed_broker else {}


class MqttExtension(SettingsExtension):
    mqtt: MqttSettings = MqttSettings()
