"""The files behind a manifest: whether they still match it, and the headers of seeds."""

import csv
import hashlib
from pathlib import Path

from dbt_dex.core.memo import remembered
from dbt_dex.project.manifest import Node, Project


def matching_text(path: Path, node: Node) -> str | None:
    """The file's text, if it is what dbt parsed into `node`."""
    try:
        text = path.read_bytes().decode("utf-8")
    except (OSError, ValueError):
        return None
    checksum = node.raw["checksum"]
    # dbt 2 takes its checksum of another form.
    if checksum["name"] != "sha256" or text.strip() == node.raw_code:
        return text
    forms = (text.strip(), text, text.replace("\r\n", "\n").strip())
    digests = (hashlib.sha256(form.encode()).hexdigest() for form in forms)
    return text if checksum["checksum"] in digests else None


def seed_header(project: Project, node: Node, root: Path) -> list[str] | None:
    if node.id in project.seed_headers:
        return project.seed_headers[node.id]
    return _first_row(seed_text(node, root) or "", node.config.get("delimiter") or ",")


@remembered
def _first_row(text: str, delimiter: str) -> list[str] | None:
    return next(csv.reader(text.splitlines(), delimiter=delimiter), None)


def seed_headers(project: Project, root: Path) -> dict[str, list[str]]:
    seeds = project.of_kind("seed")
    return {seed.id: header for seed in seeds if (header := seed_header(project, seed, root))}


def seed_text(node: Node, root: Path) -> str | None:
    for folder in (root, root / (node.raw.get("root_path") or "")):
        if text := matching_text(folder / node.path, node):
            return text.removeprefix("\ufeff")
    return None


def newer_files(project: Project, root: Path, manifest: Path) -> list[str]:
    """The project's files that were added, removed or changed after the manifest was written."""
    name, written = project.manifest["metadata"].get("project_name"), manifest.stat().st_mtime
    own = [node for node in project.nodes.values() if node.package == name]
    paths = {node.path for node in own} | {
        macro["original_file_path"]
        for macro in project.manifest["macros"].values()
        if macro["package_name"] == name
    }
    folders = {Path(path).parts[0] for path in paths} | {"models"}
    files = [root / "dbt_project.yml", *(f for each in folders for f in (root / each).rglob("*"))]
    kinds = (".sql", ".py", ".yml", ".yaml", ".csv")
    newer = {
        f.relative_to(root).as_posix()
        for f in files
        if f.suffix in kinds and f.is_file() and f.stat().st_mtime > written
    }
    # A checkout or a copy can give any file any time, so the models' contents are compared too.
    models = (node for node in own if node.kind == "model")
    return sorted(newer | {node.path for node in models if model_text(root, node) is None})


def model_text(root: Path, node: Node) -> str | None:
    """The model's file, if it still holds the node's code."""
    try:
        text = (root / node.path).read_text("utf-8")
    except (OSError, ValueError):
        return None
    return text if text.split() == str(node.raw_code).split() else None
