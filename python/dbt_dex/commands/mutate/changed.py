"""The lines of each model that differ from a git ref."""

import re
from collections.abc import Container
from pathlib import Path

from dbt_dex.core.git import baseline
from dbt_dex.project.manifest import Node, Project

_HUNK = re.compile(r"(?m)^@@ -\S+ \+(\d+)(?:,(\d+))? @@")
EVERY_LINE = range(10**9)


class ChangedLines:
    """Says which models a branch touches, and on which of their lines."""

    def __init__(self, project: Project, root: Path, ref: str) -> None:
        self._project = project
        plain = "--no-color", "--no-ext-diff", "--ignore-all-space", "--unified=0"
        with baseline(root, ref) as base:
            self._new = set(
                base.git("ls-files", "-z", "--others", "--exclude-standard").split("\0")
            )
            edited = set(base.git("diff", "-z", "--name-only", "--relative").split("\0"))
            models = {Path(node.path).as_posix() for node in project.of_kind("model")}
            self._diffs = {
                path: base.git("diff", *plain, "--", f":(literal){path}")
                for path in edited & models
            }
        self._changed = self._new | edited

    def touches(self, node: Node) -> bool:
        is_own = node.package == self._project.manifest["metadata"].get("project_name")
        return is_own and (
            self._is_changed(node.package, node.path) or self._has_changed_macro(node)
        )

    def of(self, node: Node, source: str) -> Container[int]:
        """Also those beside a deletion and, if one of its macros changed, those with Jinja."""
        if Path(node.path).as_posix() in self._new:
            return EVERY_LINE
        diff = self._diffs.get(Path(node.path).as_posix(), "")
        lines = set[int]()
        for start, count in _HUNK.findall(diff):
            lines.update(range(int(start), int(start) + (int(count or 1) or 2)))
        if self._has_changed_macro(node):
            lines.update(n for n, text in enumerate(source.splitlines(), 1) if "{{" in text)
        return lines | {0} if lines else lines  # 0 stands for a mutant whose line is not known

    def _is_changed(self, package: str, path: str) -> bool:
        is_own = package == self._project.manifest["metadata"].get("project_name", package)
        return is_own and Path(path).as_posix() in self._changed

    def _has_changed_macro(self, node: Node) -> bool:
        known = self._project.manifest["macros"]
        macros = (known[key] for key in self._project.macros_under(node) if key in known)
        return any(self._is_changed(m["package_name"], m["original_file_path"]) for m in macros)
