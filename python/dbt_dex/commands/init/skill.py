"""Give the project's coding agents the skill.

It is not in the dbt package's `skills/`, since dbt 2 would then warn in every `dbt deps` of a
project that has set no `ai_provider`.
"""

from importlib.resources import files
from pathlib import Path

from dbt_dex.project.folders import lenient_yaml

NAME = "checking-dbt-changes"
_SIGNS = {
    ".claude": (".claude", "CLAUDE.md"),
    ".agents": (".agents", "AGENTS.md", ".cursor", ".codex", ".gemini", "GEMINI.md"),
}
"""By the folder that agents read skills from: the files that show that such an agent is in use."""


def skill_text() -> str:
    return (files("dbt_dex") / "skills" / NAME / "SKILL.md").read_text("utf-8")


def skill_paths(repository: Path, root: Path) -> list[Path]:
    """One for each kind of agent that the repository or dbt's `ai_provider` shows to be in use."""
    flags = lenient_yaml(root / "dbt_project.yml").get("flags")
    named = flags.get("ai_provider") if isinstance(flags, dict) else None
    providers = [named] if isinstance(named, str) else named or []
    places = {".claude" if each == "claude" else ".agents": root for each in providers}
    for top in (root, repository):
        places |= {k: top for k, signs in _SIGNS.items() if any((top / s).exists() for s in signs)}
    return [top / folder / "skills" / NAME / "SKILL.md" for folder, top in sorted(places.items())]
