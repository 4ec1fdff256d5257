"""The files behind a manifest: whether they still match it, and the headers of seeds."""

import csv
import hashlib
from pathlib import Path

from dbt_dex.project.manifest import Node, Project


def matching_text(path: Path, node: Node) -> str | None:
    """The file's text, if it is what dbt parsed into `node`."""
    try:
        text = path.read_bytes().decode("utf-8")
    except (OSError, ValueError):
        return None
    checksum = node.raw["checksum"]
    forms = (text.strip(), text, text.replace("\r\n", "\n").strip())
    digests = (hashlib.sha256(form.encode()).hexdigest() for form in forms)
    return text if checksum["name"] != "sha256" or checksum["checksum"] in digests else None


def seed_header(project: Project, node: Node, root: Path) -> list[str] | None:
    if node.id in project.seed_headers:
        return project.seed_headers[node.id]
    for folder in (root, root / (node.raw.get("root_path") or "")):
        if text := matching_text(folder / node.path, node):
            lines = text.removeprefix("\ufeff").splitlines()
            return next(csv.reader(lines, delimiter=node.config.get("delimiter") or ","), None)
    return None
