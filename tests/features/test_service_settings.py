import pytest
from pydantic import ValidationError

from gateway.core.settings import Settings
from gateway.tools.response_formatter import FORMATTERS

pytestmark = pytest.mark.unit


@pytest.mark.parametrize(
    ("section", "expected_message"),
    [
        ({"weather": {"latitude": 5}}, "both latitude and longitude"),
        ({"webhook": {}}, "either url, or url_env"),
        ({"phones": {"a": {"email": "a@example.org"}}}, "needs .services.mail"),
        ({"home": {"expose": ["kitchen light"]}}, "an entity id"),
    ],
)
def test_invalid_setting_error_names_the_fix(section, expected_message):
    with pytest.raises(ValidationError, match=expected_message):
        Settings.model_validate({"services": section})


def test_each_language_has_every_phrase():
    assert FORMATTERS["en"].phrases.keys() == FORMATTERS["zh"].phrases.keys()
