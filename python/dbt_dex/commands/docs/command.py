"""`docs`: write dbt's docs site, with the findings in it, to a folder of its own."""

import shlex
import shutil
from dataclasses import asdict, replace
from pathlib import Path

from dbt_dex.commands.docs.artifacts import catalog_json, manifest_json
from dbt_dex.commands.docs.book import Gatherer, stored_check
from dbt_dex.core.errors import DexError
from dbt_dex.core.records import Block, Object, Result
from dbt_dex.core.run import Run, Site, progress, selected
from dbt_dex.core.store import write_atomically
from dbt_dex.project.compiled import compiled_project
from dbt_dex.project.manifest import RELATIONS, Project
from dbt_dex.report.html import html_report
from dbt_dex.report.pages import REPORT, when
from dbt_dex.report.site_text import BLOCKS_HEADER, docs_blocks


def run_docs(site: Site, run: Run) -> Result:
    folder = Path(run.options["site"] or site.artifacts / "dex").resolve()
    blocks = Path(run.options["blocks"]).resolve() if run.options["blocks"] else None
    _refuse_to_replace(site, folder, blocks)
    nodes = selected(site, run, *RELATIONS)
    check = stored_check(site, run)

    objects: list[Object] = site.dex._catalog(replace(run, findings=[]))
    progress("compiling the project")
    types = {
        node: {column["name"]: column["data_type"] for column in obj["columns"]}
        for obj in objects
        for node in obj["nodes"]
    }
    project = Project(compiled_project(site).manifest, types)
    book = Gatherer(site, run, project, check).book(nodes)
    run.findings.extend(book.findings)
    run.notes.extend(book.notes)

    progress("drawing the report")
    parts = site.dbt.docs_site()
    files = {
        folder / REPORT: html_report(book),
        folder / "index.html": parts.index_html,
        folder / "manifest.json": manifest_json(parts.manifest, project, book),
        folder / "catalog.json": catalog_json(objects, parts.manifest["metadata"]),
    }
    files |= {blocks: docs_blocks(book)} if blocks else {}
    # The files hold escaped text, so the last check also reads what they were made from.
    said = {"findings": book.findings, "notes": book.notes}
    site.dex._check_output(said, said)
    site.refuse_secrets([said, list(map(asdict, book.pages.values())), parts.manifest])
    for path, text in files.items():
        write_atomically(path, text)
    _copy_assets(site, run, parts.assets, folder)

    serve = _serve_command(site, folder)
    lines = [
        *book.health,
        f"Checked {when(book.checked_at)}. To measure again, run `dbt-dex check` first.",
        f"Report, for any browser: {folder / REPORT}",
        *([f"Docs blocks: {blocks}"] if blocks else []),
    ]
    summary: list[Block] = [{"bullets": lines}, {"text": "Serve the site with:"}, {"code": serve}]
    data = {
        "site": str(folder),
        "report": str(folder / REPORT),
        "blocks": blocks and str(blocks),
        "serve": serve,
        "checked_at": book.checked_at,
    }
    # The findings are in the site, so plain text leaves them out and ends in the next command.
    notes: list[Block] = [{"heading": "Notes"}, {"bullets": run.notes}] if run.notes else []
    return Result(data, summary, "\n\n".join(map(site.dex._text_block, notes + summary)))


def _refuse_to_replace(site: Site, folder: Path, blocks: Path | None) -> None:
    names = ("manifest.json", "catalog.json", "index.html", "dbt_project.yml")
    foreign = any((folder / name).exists() for name in names) and not (folder / REPORT).exists()
    if foreign or folder in (site.artifacts.resolve(), (site.root / "target").resolve()):
        raise DexError(f"{folder} is not the site's own folder. Give `site` an empty or new one.")
    if blocks and blocks.is_file():
        text = blocks.read_bytes()
        if text.strip() and not text.startswith(BLOCKS_HEADER.encode()):
            raise DexError(f"dbt-dex did not write {blocks}. Give `blocks` a new file.")


def _copy_assets(site: Site, run: Run, assets: list[Path], folder: Path) -> None:
    root = site.root.resolve()
    for source in (each.resolve() for each in assets):
        if not source.is_relative_to(root) or folder.is_relative_to(source):
            run.notes.append(f"The assets in {source} were not copied to the site.")
            continue
        try:
            shutil.copytree(source, folder / source.relative_to(root), dirs_exist_ok=True)
        except OSError:
            raise DexError(f"Cannot copy {source} to {folder}. Check the permissions.") from None


def _serve_command(site: Site, folder: Path) -> str:
    """dbt reads a relative target path from the project, and needs a profile even to serve."""
    root, here = site.root.resolve(), Path.cwd()
    path = folder.relative_to(root) if folder.is_relative_to(root) else folder
    words = ["dbt", "docs", "serve", "--target-path", str(path)]
    words += ["--project-dir", str(root)] if root != here else []
    usual = here if (here / "profiles.yml").exists() else Path.home() / ".dbt"
    words += [
        flag
        for flag in site.dbt_flags
        if flag.startswith("--profiles-dir=") and flag != f"--profiles-dir={usual}"
    ]
    return shlex.join(words)
