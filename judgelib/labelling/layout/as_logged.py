"""A block's JSON as it was logged. The judge's reading may sort keys and respell numbers."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from judgelib.cells.binary import PLACEHOLDER
from judgelib.judge.json_text import decoded, may_be_json, unpacked
from judgelib.judge.spans.values import canonical
from judgelib.labelling.layout.blocks import Block

_PAYLOAD = re.compile(r'"(?:arguments|args|input|content|output|response|result)"\s*:\s*(?=[{\[])')
_MOST_READ = 500_000  # characters for a column, since JSON within JSON is read once for each level


def as_logged(blocks: list[Block], value: Any, redacted: Callable[[str], str]) -> list[Block]:
    """Where just one text of the column reads as a block does, that text is its source."""
    sources, readings_of, read = defaultdict(set), {}, 0
    texts = {block.text for block in blocks}
    for source in _json_texts(value):
        if (read := read + len(source)) > _MOST_READ:
            return blocks
        reading = readings_of[source] = decoded(source)
        sources[reading if reading in texts else canonical(source)].add(source)

    def restored(block: Block) -> Block:
        spellings = sorted(sources[block.text]) if block.text else []
        # A trace's spans may each hold a call, with their own spacing and escapes.
        readings = {"".join(readings_of[source].split()) for source in spellings}
        if len(readings) != 1 or PLACEHOLDER.search(block.text):
            return block
        source = block.text if block.text in spellings else spellings[0]
        text = block.text if block.seen_spans else readings_of[source]
        if source == block.text or redacted(source) != source or redacted(text) != text:
            return block
        return block._replace(text=text, logged=source)

    return list(map(restored, blocks))


def _json_texts(value: Any) -> Iterator[str]:
    """Each string that holds JSON, and each call's arguments or result that lies within one."""
    waiting, known = [value], set()
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict | list):
            waiting += value.values() if isinstance(value, dict) else value
        elif isinstance(value, str) and may_be_json(value) and value not in known:
            known.add(value)
            yield value
            if (inner := unpacked(value)) is not value:
                waiting.append(inner)
                for found in _PAYLOAD.finditer(value):
                    with suppress(ValueError):
                        _, end = json.JSONDecoder().raw_decode(value, found.end())
                        yield value[found.end() : end]
