"""The rules' own text, for the terminal and for docs/rules.md."""

import textwrap

from dsguard.rules import rules
from dsguard.rules.base import Rule

_INTRODUCTION = """\
# Rules

An **error** means that a loader will crash, hang or read wrong data. A **warning** means that some loaders
or set-ups will, or that training will suffer. A **note** is worth knowing. `--for` raises and lowers
findings to what [that framework](frameworks.md) does, and `--ignore RULE` leaves a rule out. Errors name
every record; a warning or note that would flood the report is one finding.

`dsguard explain RULE` prints a rule's text, and `dsguard explain train.log` looks for the messages listed
under each, in a log of any size, plain or gzip. It gives the likely causes in order, and the scan that would
confirm them. `scripts/rule-docs` writes this page from the same source."""


def wrapped(text: str, first: str = "  ", width: int = 100) -> str:
    return textwrap.fill(
        text,
        width,
        initial_indent=first,
        subsequent_indent=" " * len(first),
        break_on_hyphens=False,
        break_long_words=False,
    )


def _sections(rule: Rule) -> dict[str, str]:
    return {
        "What it finds": rule.finds,
        "Why it hurts": rule.hurts,
        "How to fix it": rule.fix,
        "Severity": rule.severity,
    }


def _messages(rule: Rule) -> list[str]:
    return [
        symptom.example or text
        for symptom in rule.symptoms
        for text in symptom.texts[: 1 if symptom.example else None]
    ]


def as_text(rule: Rule) -> str:
    blocks = [f"{rule.name}: {rule.summary}"]
    blocks += [f"{title}\n{wrapped(text)}" for title, text in _sections(rule).items()]
    if rule.symptoms:
        blocks.append("\n  ".join(["Messages that it can lie behind", *_messages(rule)]))
    return "\n\n".join(blocks)


def as_markdown() -> str:
    table = ["| Rule | Finds |", "| --- | --- |"]
    table += [f"| [`{name}`](#{name}) | {rule.summary} |" for name, rule in rules().items()]
    blocks = [_INTRODUCTION, "\n".join(table)]
    for rule in rules().values():
        sections = _sections(rule)
        if rule.symptoms:
            sections["Messages"] = ", ".join(f"`{message}`" for message in _messages(rule))
        blocks += [
            f"## {rule.name}",
            *(wrapped(f"**{title}.** {text}", "", 120) for title, text in sections.items()),
        ]
    return "\n\n".join(blocks) + "\n"
