"""Presidio with its defaults, for a separate interpreter. Reads and writes a JSON list of texts."""

import json
import sys

import tldextract
from presidio_analyzer import AnalyzerEngine

# Hearth does not redact these types, so Presidio is not penalized for redacting them.
IGNORED_TYPES = {"DATE_TIME", "NRP", "URL"}

tldextract.extract = tldextract.TLDExtract(suffix_list_urls=())  # the bundled list; the default downloads one
analyzer = AnalyzerEngine()


def redact_text(text: str) -> str:
    redacted_offsets = {
        offset
        for result in analyzer.analyze(text, language="en")
        if result.entity_type not in IGNORED_TYPES
        for offset in range(result.start, result.end)
    }
    return "".join("*" if offset in redacted_offsets else character for offset, character in enumerate(text))


json.dump([redact_text(text) for text in json.load(sys.stdin)], sys.stdout)
