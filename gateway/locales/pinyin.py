"""The Mandarin reading of each Chinese character, from pypinyin's dictionary."""

import json
import sys
from functools import cache
from importlib.metadata import distribution

FIRST_CODE_POINT, LAST_CODE_POINT = 0x3400, 0x9FFF  # the range of `normalization.HAN`

# Polyphones whose first reading in the dictionary is not the usual one in a request: 调到, 多长, 重复, 音乐.
_PREFERRED_READINGS = {
    "调": "tiáo",
    "长": "cháng",
    "重": "chóng",
    "乐": "yuè",
    "觉": "jiào",
    "茄": "qié",
    "曲": "qǔ",
    "谁": "shéi",
    "嗯": "èn",
}


def get_pinyin(character: str) -> str | None:
    """Return one syllable with its tone mark, such as "nǐ". A polyphone gets one reading in every context."""
    if not FIRST_CODE_POINT <= ord(character) <= LAST_CODE_POINT:
        return None
    return _PREFERRED_READINGS.get(character) or _load_readings()[ord(character) - FIRST_CODE_POINT]


@cache
def _load_readings() -> tuple[str | None, ...]:
    """Reads the data file, since `import pypinyin` takes 58 MiB. This table takes 0.3 MiB."""
    path = distribution("pypinyin").locate_file("pypinyin/pinyin_dict.json")
    dictionary: dict[str, str] = json.loads(path.read_text("utf-8"))
    entries = (dictionary.get(str(code_point)) for code_point in range(FIRST_CODE_POINT, LAST_CODE_POINT + 1))
    return tuple(entry and sys.intern(entry.partition(",")[0]) for entry in entries)
