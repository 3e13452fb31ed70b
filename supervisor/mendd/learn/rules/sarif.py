"""Findings as SARIF 2.1.0, which code hosts show beside the lines."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from mendd import __version__
from mendd.learn.rules.check import Finding
from mendd.learn.rules.rule import Rule


def sarif(rules: Sequence[Rule], findings: Sequence[Finding]) -> dict[str, Any]:
    described = [
        {
            "id": rule.id,
            "shortDescription": {"text": rule.what},
            "fullDescription": {"text": rule.why or rule.what},
            "help": {"text": rule.fix or rule.what},
            "defaultConfiguration": {"level": "note" if rule.advice else "error"},
        }
        for rule in rules
        if rule.kind == "code"
    ]
    run = {
        "tool": {"driver": {"name": "mendd", "version": __version__, "rules": described}},
        "columnKind": "unicodeCodePoints",
        "results": [_result(finding) for finding in findings],
    }
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return {"$schema": schema, "version": "2.1.0", "runs": [run]}


def _result(finding: Finding) -> dict[str, Any]:
    path = Path(finding.file)
    place = {
        "artifactLocation": {
            "uri": path.as_uri() if path.is_absolute() else quote(os.fsencode(path))
        },
        "region": {"startLine": finding.line, "startColumn": finding.column},
    }
    return {
        "ruleId": finding.rule,
        "level": "note" if finding.advice else "error",
        "message": {"text": finding.what},
        "locations": [{"physicalLocation": place}],
    }
