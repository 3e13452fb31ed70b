"""Comparing code that has no tree: Python that does not parse, and JavaScript."""

import io
import keyword
import tokenize
from collections.abc import Hashable, Iterator

from mendd.code.diffs import changed_runs, differences
from mendd.code.javascript import tokens

_MAX_LINE = 1_000  # tokens
_MARKS = {tokenize.INDENT: "<indent>", tokenize.DEDENT: "<dedent>"}


def _lines(text: str, runtime: str) -> list[list[str]]:
    """Raises ValueError for another language, or for text that cannot be split into tokens."""
    lines: list[list[str]] = [[]]
    if runtime == "node":
        at = 0
        for word in tokens(text):
            lines += [[]] if "\n" in text[at : word.start] else []
            lines[-1].append(word.text)
            at = word.start
    elif runtime == "python":
        try:
            for token in tokenize.generate_tokens(
                io.StringIO(text.removeprefix("\ufeff")).readline
            ):
                if token.type == tokenize.NEWLINE:
                    lines.append([])
                elif token.type not in (tokenize.COMMENT, tokenize.NL, tokenize.ENDMARKER):
                    lines[-1].append(_MARKS.get(token.type, token.string))
        except tokenize.TokenError as error:
            raise ValueError(str(error)) from error
    else:
        raise ValueError(f"mendd cannot read {runtime}")
    return lines


def token_edits(
    before: str, after: str, runtime: str
) -> Iterator[tuple[Hashable, list[str], list[str], str, str]]:
    """For each line that differs: its shape, its tokens, and the names if one is respelt."""
    olds, news = _lines(before, runtime), _lines(after, runtime)
    taken = {word for line in olds for word in line}
    for hunk in differences([*map(tuple, olds)], [*map(tuple, news)]):
        pairs = [(olds[i], news[k]) for i, k in zip(*hunk, strict=False)]
        if len(hunk.old) != len(hunk.new):
            old = [word for i in hunk.old for word in olds[i]]
            pairs = [(old, [word for k in hunk.new for word in news[k]])]
        for old, new in pairs:
            if max(len(old), len(new)) > _MAX_LINE:
                raise ValueError("a changed line is too long to compare")
            swaps = {(" ".join(went), " ".join(came)) for went, came in changed_runs(old, new)}
            if not swaps:
                continue
            was, now = min(swaps)
            if len(swaps) == 1 and keyword.iskeyword(was) and now.isidentifier():
                yield (was, now), old, new, was, "" if now in taken else now
                continue
            # JavaScript's names are not resolved, so the names beside an edit are part of it.
            first = differences(old, new)[0].old
            beside = old[max(first.start - 2, 0) : first.stop + 1] if runtime == "node" else []
            yield (*sorted(swaps), *filter(str.isidentifier, beside)), old, new, "", ""
