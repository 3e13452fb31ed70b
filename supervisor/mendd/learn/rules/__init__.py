"""Rules: checks that find a fault before it crashes. docs/rules.md describes their files."""

from mendd.learn.rules.check import Finding, findings_in
from mendd.learn.rules.reading import load_rules
from mendd.learn.rules.rule import Rule

__all__ = ["Finding", "Rule", "findings_in", "load_rules"]
