"""`docs`: write dbt's docs site, with the findings in it, to a folder of its own."""

import shlex
import shutil
from dataclasses import asdict, replace
from pathlib import Path

from dbt_dex.commands.check import CHECK_COMMAND
from dbt_dex.commands.check.command import run_check
from dbt_dex.commands.docs import BLOCKS, SITE
from dbt_dex.commands.docs.artifacts import catalog_json, index_html, manifest_json, without_blocks
from dbt_dex.commands.docs.builder import ReportBuilder
from dbt_dex.commands.warehouse_services import WarehouseServices
from dbt_dex.core.command import SELECT
from dbt_dex.core.errors import DexError
from dbt_dex.core.files import write_together
from dbt_dex.core.progress import progress
from dbt_dex.core.records import Block, Object, Result
from dbt_dex.core.run import Run
from dbt_dex.core.workspace import Workspace
from dbt_dex.project.manifest import RELATIONS, Project
from dbt_dex.report.html import html_report
from dbt_dex.report.pages import REPORT, ProjectReport, when
from dbt_dex.report.site_text import BLOCKS_HEADER, docs_blocks
from dbt_dex.report.text import plain


def _read(services: WarehouseServices) -> tuple[ProjectReport, Project, list[Object]]:
    """The last check is shown. It runs now only if there is none."""
    run, store = services.run, services.store
    nodes, quiet = services.selection.nodes(*RELATIONS), replace(run, findings=[])
    if not (store.read("check")["last_run"] and store.path("map").exists()):
        run_check(services.part(CHECK_COMMAND, quiet))
    objects = services.value_names.masked(replace(services.catalog, run=quiet).objects())
    progress("compiling the project")
    types = {
        node: {column["name"]: column["data_type"] for column in obj["columns"]}
        for obj in objects
        for node in obj["nodes"]
    }
    project = services.redactor.redacted(Project(services.compiled.project.manifest, types))
    return ReportBuilder(services, project).build(nodes), project, objects


def run_docs(services: WarehouseServices) -> Result:
    run, workspace = services.run, services.workspace
    folder = Path(run[SITE] or workspace.artifacts / "dex").resolve()
    blocks = Path(given).resolve() if (given := run[BLOCKS]) else None
    _refuse_to_replace(workspace, folder, blocks)
    report, project, objects = _read(services)
    # What cannot have a page, such as an unmanaged table, is listed unless `select` is given.
    paged = report.pages.keys() | report.page_of.keys()
    run.findings.extend(
        each
        for each in report.findings
        if each["node"] in paged or not (run[SELECT] or each["node"].partition(".")[0] in RELATIONS)
    )
    run.notes.extend(report.notes)

    progress("drawing the report")
    parts = services.compiler.docs_site()
    report = without_blocks(report, parts.manifest)
    files = {
        folder / REPORT: html_report(report),
        folder / "index.html": index_html(parts.index_html),
        folder / "manifest.json": manifest_json(parts.manifest, project, report),
        folder / "catalog.json": catalog_json(objects, parts.manifest["metadata"]),
    }
    if blocks:
        files[blocks] = docs_blocks(report)
    # The files hold escaped text, so the last check also reads what they were made from.
    workspace.vet({"findings": report.findings, "notes": report.notes})
    texts = [*map(asdict, report.pages.values()), *map(asdict, report.exposures.values())]
    workspace.refuse_secrets([texts, parts.manifest])
    write_together(files)
    _copy_assets(run, workspace.root.resolve(), parts.assets, folder)

    # `dbt docs serve` puts back dbt's own page, whose search also reads our text.
    static = shlex.join(["python3", "-m", "http.server", "-b", "127.0.0.1", "-d", str(folder)])
    serve = static if workspace.dbt2 else _serve_command(workspace, folder)
    lines = [
        *report.health,
        f"Checked {when(report.checked_at)}. To measure again, run `dbt-dex check` first.",
        f"Report, for any browser: {folder / REPORT}",
        *([f"Docs blocks: {blocks}"] if blocks else []),
    ]
    summary: list[Block] = [{"bullets": lines}, {"text": "Serve the site with:"}, {"code": static}]
    data = {
        "site": str(folder),
        "report": str(folder / REPORT),
        "blocks": blocks and str(blocks),
        "serve": serve,
        "serve_static": static,
        "checked_at": report.checked_at,
    }
    # The findings are in the site, so plain text leaves them out and ends in the next command.
    notes: list[Block] = [{"heading": "Notes"}, {"bullets": run.notes}] if run.notes else []
    return Result(data, summary, plain(notes + summary))


def _refuse_to_replace(workspace: Workspace, folder: Path, blocks: Path | None) -> None:
    names = ("manifest.json", "catalog.json", "index.html", "dbt_project.yml")
    foreign = any((folder / name).exists() for name in names) and not (folder / REPORT).exists()
    if foreign or folder in (workspace.artifacts.resolve(), (workspace.root / "target").resolve()):
        raise DexError(f"{folder} is not the site's own folder. Give `site` an empty or new one.")
    if blocks and blocks.is_file():
        text = blocks.read_bytes()
        if text.strip() and not text.startswith(BLOCKS_HEADER.encode()):
            raise DexError(f"dbt-dex did not write {blocks}. Give `blocks` a new file.")


def _copy_assets(run: Run, root: Path, assets: list[Path], folder: Path) -> None:
    for source in (each.resolve() for each in assets):
        if not source.is_relative_to(root) or folder.is_relative_to(source):
            run.notes.append(f"The assets in {source} were not copied to the site.")
            continue
        try:
            shutil.copytree(source, folder / source.relative_to(root), dirs_exist_ok=True)
        except OSError:
            raise DexError(f"Cannot copy {source} to {folder}. Check the permissions.") from None


def _serve_command(workspace: Workspace, folder: Path) -> str:
    """dbt reads a relative target path from the project, and needs a profile even to serve."""
    root, here = workspace.root.resolve(), Path.cwd()
    path = folder.relative_to(root) if folder.is_relative_to(root) else folder
    words = ["dbt", "docs", "serve", "--target-path", str(path)]
    words += ["--project-dir", str(root)] if root != here else []
    usual = here if (here / "profiles.yml").exists() else Path.home() / ".dbt"
    given = (flag for flag in workspace.dbt_flags if flag.startswith("--profiles-dir="))
    words += [flag for flag in given if flag != f"--profiles-dir={usual}"]
    return shlex.join(words)
