"""The `[wyoming]` settings section."""

from gateway.core.settings_fields import Port, Section, SettingsExtension


class WyomingSettings(Section):
    """The port stays closed until `hearth wyoming allow` has named a host."""

    port: Port = 10321  # avoids the ports of Home Assistant's own services


class WyomingExtension(SettingsExtension):
    wyoming: WyomingSettings = WyomingSettings()
