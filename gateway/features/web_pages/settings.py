from gateway.core.settings_fields import Section, ServicesExtension


class WebPageSettings(Section):
    enabled: bool = True


class WebPageExtension(ServicesExtension):
    pages: WebPageSettings | None = None
