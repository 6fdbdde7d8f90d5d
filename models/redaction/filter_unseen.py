"""Prints the names on standard input that occur in no training sentence of the shipped tagger.

python models/redaction/filter_unseen.py DATA_DIRECTORY < bench/redaction_names.txt
"""

import argparse
import re
import sys
from pathlib import Path

from examples import generate_sentences

from gateway.privacy.redaction.text import LETTER, NormalizedText


def main() -> None:
    parser = argparse.ArgumentParser(description="Filter out the names that the tagger was trained on.")
    parser.add_argument("data", type=Path)
    sentences, _ = generate_sentences(parser.parse_args().data, strict=False)
    texts = (NormalizedText("".join(text for text, _ in segments)).lower for segments in sentences)
    seen_words = {word for text in texts for word in re.findall(f"{LETTER}+", text)}
    print(
        *(name for name in sys.stdin.read().split() if NormalizedText(name).lower not in seen_words), sep="\n"
    )


if __name__ == "__main__":
    main()
