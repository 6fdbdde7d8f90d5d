"""Runs the interpreter on text, with no store or agent."""

from gateway.core.settings import Settings
from gateway.fleet.device_registry import Caller, Device
from gateway.nlu.command import DialogContext
from gateway.nlu.interpreter import Interpreter
from gateway.nlu.request_parser import RequestParser
from tests.support.fake_models import FakeEmbeddingModel, FakeIntentModel

CALLER = Caller(Device("d", "d", room="kitchen"), None, "en")


class TemplateInterpreter:
    """Uses the templates of `matchers`, and any frames that a test puts in `model.frames`."""

    def __init__(self, *matchers, timezone="Europe/Berlin"):
        self.model = FakeIntentModel()
        parser = RequestParser(matchers, self.model, FakeEmbeddingModel())
        self._interpreter = Interpreter(parser, Settings(timezone=timezone), None)

    def parse_commands(self, text, now, caller=CALLER, **context):
        return self._interpreter.interpret_text(
            text, now.timestamp(), caller, DialogContext(**context)
        ).commands

    def parse_command(self, text, now, caller=CALLER, **context):
        """Return the only command of `text`, or None."""
        [command] = self.parse_commands(text, now, caller, **context) or [None]
        return command
