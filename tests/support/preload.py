"""What the fork server imports: the modules that nearly every daemon or command needs."""

import gc
import importlib

from gateway.core.discovery import find_modules
from gateway.nlu.grammar import GRAMMARS
from gateway.speech.tts.normalizer.rules import load_rule_set

for name in ("commands", "operations", "component", "settings", "intents", "deletion", "checks"):
    for module_name in find_modules(name):
        importlib.import_module(module_name)
for module_name in (
    "tests.support.daemon_process",
    "tests.support.lazy_daemon",
    "piper_tts",
    "tokenizers",
    "uvloop",
):
    importlib.import_module(module_name)
for grammar in GRAMMARS.values():
    grammar.patterns.compile_all()
load_rule_set("en")
gc.freeze()  # or each child's first collection would copy the whole heap
