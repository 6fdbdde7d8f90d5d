"""The `[esphome]` settings section."""

from gateway.core.settings_fields import Section, SettingsExtension


class EsphomeSettings(Section):
    ring_timers: bool = True  # after its announcement, a timer rings on the device until dismissed


class EsphomeExtension(SettingsExtension):
    esphome: EsphomeSettings = EsphomeSettings()
