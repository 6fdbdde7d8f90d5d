"""Subprocess that reads HTML from stdin, and writes [title, Markdown] as JSON to stdout.

A separate process releases the parser's memory, and can be killed on timeout. The optional argument is the
page's charset.
"""

import json
import sys

import trafilatura


def main() -> None:
    data = sys.stdin.buffer.read()
    page = trafilatura.load_html(data.decode(sys.argv[1], "replace") if sys.argv[1:] else data)
    title = page.findtext(".//title") if page is not None else None
    markdown = trafilatura.extract(page, output_format="markdown", include_comments=False)
    json.dump([" ".join((title or "").split()), markdown or ""], sys.stdout)


if __name__ == "__main__":
    main()
