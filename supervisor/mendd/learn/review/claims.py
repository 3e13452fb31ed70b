"""Telling a model's remarks on a file from its claims about the past, which it cannot know."""

import re

_QUOTED = re.compile(r"`([^`\n]{1,200})`")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+")
_HISTORY = re.compile(
    r"""\b(?:
      # records, and remembering them
        incidents?|precedents?|outages?|post-?mortems?|tickets?|histor\w+|regress\w+|recurr\w+
      | remember\w*|recall\w*|seen|saw|familiar|known\ (?:bug|issue|case|crash|failure)s?
      | (?:similar|same|identical|prior|earlier|previous|past|another|other)\ (?:\w+\ )?
        (?:case|crash|bug|fault|failure|fix|review|service|project|team|host)(?:e?s)?
      | (?:my|our|mendd's)\ (?:memory|records?|experience|logs?)|we|we've|i've
      # times
      | ago|previously|formerly|yesterday|recently|in\ the\ past|back\ (?:in|when|then)
      | last\ (?:time|night|week|month|quarter|year|spring|summer|autumn|fall|winter|release)
      | (?:mon|tues|wednes|thurs|fri|satur|sun)days?|(?:in|since|during)\ (?:19|20)\d\d
      | january|february|march|april|(?:in|last)\ may|june|july|august|september|october
      | november|december|\d{4}-\d\d-\d\d|(?:before|earlier)(?=\s*(?:[.,;:!)]|$))
      # the past tense
      | was(?:n't)?|were(?:n't)?|had|did(?:n't)?|(?:has|have)(?:\ \w+)?\ (?:been|\w+ed)
      | (?:i|it|this|they|that|which|who|someone)\ (?:(?:already|also|once)\ )?\w+[^e\W]ed
      | crashed|broke|took|brought|went|led|happened|occurred|caused|died|bit\ us
      | (?:fixed|solved|mended|resolved|reported|failed)\ (?:in|on|by|as|for|twice|once)
      # ids
      | (?=[a-f]*\d)(?=\d*[a-f])[0-9a-f]{7,}|\d{12}|(?:case|bug|issue|crash|pr|id)\ \d+
      | (?-i:(?!UTF|SHA|ISO|AES|RFC|PEP|CWE)[A-Z]{1,10}-\d+)
    )\b|\#\d+""",
    re.IGNORECASE | re.VERBOSE,
)


def speaks_of_the_past(words: str, file_text: str) -> bool:
    """What is quoted from the file does not count."""
    own = _QUOTED.sub(lambda quote: "x" if quote[1] in file_text else quote[0], words)
    return bool(_HISTORY.search(" ".join(own.replace("\u2019", "'").split())))


def sentences(text: str) -> list[str]:
    return _SENTENCE_END.split(text) if text else []
