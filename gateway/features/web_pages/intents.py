"""Matches requests to save a web page. The URL comes from the user's text, so it needs no confirmation."""

import re

from gateway.features.web_pages.settings import WebPageSettings
from gateway.locales.loader import load_locale_file
from gateway.locales.normalization import normalize_transcript
from gateway.nlu.command import Command
from gateway.nlu.intents import IntentMatcher, Utterance


class WebPageMatcher(IntentMatcher):
    position = 80

    def __init__(self, settings: WebPageSettings | None) -> None:
        locales = load_locale_file("web_pages").values() if settings and settings.enabled else ()
        self._patterns = [(re.compile(data["save_url"]), re.compile(data["save_last"])) for data in locales]

    def match_request(self, utterance: Utterance) -> Command | None:
        text = utterance.text
        for save_url, save_last in self._patterns:
            if match := save_url.fullmatch(text.strip()):
                return Command("save_page", {"url": match["url"]})
            if save_last.fullmatch(normalize_transcript(text)):
                return Command("keep_page")
        return None
