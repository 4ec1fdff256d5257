"""What an agent is told: a summary that fits its context, and the rest on request.

The verdict and the counts are never cut. The other parts share the room that is left.
"""

import re
from collections import Counter
from collections.abc import Mapping
from itertools import count
from urllib.parse import unquote

from dbt_dex.core.errors import DexError
from dbt_dex.core.records import Envelope, Finding, is_open
from dbt_dex.core.run import now
from dbt_dex.core.unchecked import sentences
from dbt_dex.mcp.fitting import fit, tokens
from dbt_dex.report.findings import label
from dbt_dex.report.witness import evidence
from dbt_dex.runner.commands import COMMANDS
from dbt_dex.runner.output import Report

MOST_TOKENS = 7000
"""By the high count of `tokens`."""
_MOST_OF_A_RULE = 3
Answer = dict[str, object]
_HOW = "Call `more` with a path of `left_out`, and any `start` that it names."
_OF_A_FINDING = ("rule", "severity", "node", "column", "path", "line", "message", "fix", "exact")


class Answers:
    """Makes the answers, and keeps all that the last one of each tool had to say."""

    def __init__(self) -> None:
        self._whole: dict[str, Answer] = {}
        self._findings: dict[int, tuple[Finding, Envelope]] = {}
        self._ids = count(1)

    def forget(self, command: str) -> None:
        """So that no detail of an earlier call is taken for that of a later one, which may fail."""
        self._whole.pop(command, None)
        self._findings = {k: v for k, v in self._findings.items() if v[1]["command"] != command}

    def summary(self, report: Report) -> Answer:
        envelope = report.envelope
        command, data = envelope["command"], dict(envelope["data"])
        gaps = data.get("not_checked", [])
        as_of = f"The call of `{command}` at {now()}. Call it again after an edit."
        head: Answer = {"command": command, "as_of": as_of, "status": envelope["status"]}
        if envelope["status"] == "error":
            head["verdict"] = "incomplete"
        elif "verdict" in data:
            head["verdict"] = data["verdict"]
        if COMMANDS[command].is_comment and (
            title := re.search(r"(?m)^== ((.+\n?)+)", report.text)
        ):
            head["headline"] = " ".join(title[1].split())[:500]
        head["fails_because"] = report.failure and report.failure[:1000]
        head["finding_counts"] = Counter(label(each).lower() for each in envelope["findings"])
        if gaps:
            head["nodes_not_checked"] = len({gap["node"] for gap in gaps})
        drop_ranges(data)
        numbered = {next(self._ids): finding for finding in _ranked(envelope)}
        self._findings |= {key: (finding, envelope) for key, finding in numbered.items()}
        parts: Answer = {
            **({"not_checked": sentences(gaps)} if gaps else {}),
            "findings_by_rule": Counter(finding["rule"] for finding in numbered.values()),
            "notes": envelope["notes"],
            "findings": [_brief(key, finding) for key, finding in numbered.items()],
            "data": data,
        }
        return self.fitted(command, head, parts)

    def fitted(self, tool: str, head: Answer, parts: Answer) -> Answer:
        """The smallest part goes first, and each may take an even share of what is left."""
        self._whole[tool] = head | parts
        answer, left_out = head | parts, dict[str, str]()
        room = MOST_TOKENS - tokens([head, list(parts), _HOW, "left_out", "to_see_more"])
        cuts = {name: fit(parts[name], f"{tool}/{name}", room) for name in parts}
        for done, name in enumerate(sorted(parts, key=lambda name: tokens(cuts[name].shown))):
            cut = fit(parts[name], f"{tool}/{name}", room // (len(parts) - done))
            answer[name] = cut.shown
            left_out |= cut.left_out
            room -= tokens([cut.shown, cut.left_out])
        return answer | _rest(left_out)

    def finding(self, key: object) -> Answer:
        if not isinstance(key, int) or key not in self._findings:
            raise DexError(f"The last answer of no command has a finding with the id {key}.")
        finding, envelope = self._findings[key]
        parts: Answer = {"finding": finding, "witness": evidence(finding, envelope)}
        return self.fitted("finding", {"as_of": self._whole[envelope["command"]]["as_of"]}, parts)

    def more(self, path: str, start: int) -> Answer:
        value: object = self._whole
        for step in map(unquote, path.split("/")):
            if isinstance(value, Mapping) and step in value:
                value = value[step]
            elif isinstance(value, list) and step.isdecimal() and int(step) < len(value):
                value = value[int(step)]
            else:
                raise DexError(f"The last answers have no `{path}`. Take a path of `left_out`.")
        head = {"as_of": self._whole[unquote(path.partition("/")[0])].get("as_of")}
        cut = fit(value, path, MOST_TOKENS - tokens([head, _HOW]) - 50, start)
        return head | {"value": cut.shown} | _rest(cut.left_out)


def drop_ranges(data: Mapping[str, object]) -> None:
    """A user may see the least and greatest value of a column. They are cells, so no agent does."""
    objects = data.get("objects")
    for obj in objects if isinstance(objects, list) else []:
        for column in obj["columns"]:
            del column["min"], column["max"]


def _rest(left_out: dict[str, str]) -> Answer:
    return {"left_out": left_out, "to_see_more": _HOW} if left_out else {}


def _ranked(envelope: Envelope) -> list[Finding]:
    """Errors first, then as `check` ranks causes. No cause or rule crowds out the others."""
    items = reversed(list(enumerate(envelope["data"].get("items", []))))
    ranks, seen = {item["cause"]: rank for rank, item in items}, Counter[str]()

    def harm(finding: Finding) -> tuple[bool, int]:
        return finding["severity"] != "error", ranks.get(finding["cause"], 0)

    def turn(finding: Finding) -> tuple[bool, ...]:
        cause, rule = finding["cause"], f"{label(finding)} {finding['rule']}"
        seen.update([cause, rule])
        is_repeat = seen[cause] > 1 or seen[rule] > _MOST_OF_A_RULE
        return not is_open(finding), not finding["new"], finding["severity"] == "info", is_repeat

    return sorted(sorted(envelope["findings"], key=harm), key=turn)


def _brief(key: int, finding: Finding) -> Answer:
    brief: Answer = {"id": key} | {name: finding.get(name) for name in _OF_A_FINDING}
    if finding["waived"] or not finding["new"]:
        brief |= {"waived": finding["waived"], "new": finding["new"]}
    return brief
