"""`init`: set a project up for pull requests. It overwrites nothing."""

from dataclasses import replace
from pathlib import Path

from dbt_dex.commands.check import CHECK_COMMAND
from dbt_dex.commands.check.command import run_check
from dbt_dex.commands.check.reuse import lacking, last_baseline
from dbt_dex.commands.init import FETCH_MANIFEST
from dbt_dex.commands.init.allowance import Allowance
from dbt_dex.commands.init.environment import find_variables
from dbt_dex.commands.init.skill import skill_paths, skill_text
from dbt_dex.commands.init.workflow import SECRET, Workflow
from dbt_dex.commands.warehouse_services import WarehouseServices
from dbt_dex.core.errors import DexError
from dbt_dex.core.files import write_atomically
from dbt_dex.core.phrases import place, plural, some
from dbt_dex.core.records import Result
from dbt_dex.core.run import Run
from dbt_dex.core.unchecked import sentences, why_incomplete
from dbt_dex.results.accepted import AcceptedFindings


def run_init(services: WarehouseServices) -> Result:
    run, workspace, accepted = services.run, services.workspace, services.accepted
    allowance = Allowance(run, services.project, services.catalog, services.budget)
    rest, flag = services.compiler.manifest_rest(), "--profiles-dir="
    profiles = next(Path(f.removeprefix(flag)) for f in workspace.dbt_flags if f.startswith(flag))
    workflow = Workflow(
        top=workspace.repository,
        root=workspace.root.resolve(),
        profiles=profiles,
        adapter=rest["metadata"]["adapter_type"],
        dbt_version=rest["metadata"]["dbt_version"],
        has_package=any(key.startswith("macro.dex.") for key in rest["macros"]),
        variables=find_variables(workspace, profiles, run[FETCH_MANIFEST]),
        fetch_manifest=run[FETCH_MANIFEST],
    )
    path = workspace.repository / ".github" / "workflows" / "dbt-dex.yml"
    kept = [each for each in (path, accepted.path) if each.exists()]
    lines = [f"Left {each} as it is." for each in kept]
    if path in kept and workflow.fetch_manifest:
        lines.append(f"`fetch_manifest` was not used. Delete {path.name} and run `init` again.")
    needs_budget, written = path not in kept and allowance.is_needed, []
    found = replace(run.aside(), notes=run.notes)
    if accepted.path not in kept and not needs_budget and (last := last_baseline(services)):
        checked_at, findings = last
        accepted.save(findings)
        lines.append(
            f"The findings are those of the check at {checked_at}, since the project is as it was"
            " then. If the data has changed, run `dbt-dex check --accept`."
        )
    elif accepted.path not in kept:
        run_check(services.part(CHECK_COMMAND, found, accept=True))
    elif needs_budget:
        run_check(services.part(CHECK_COMMAND, found))  # for its estimate
    if needs_budget:
        workflow = replace(workflow, budget=allowance.cells(run.cost["estimate"]))
    if accepted.path not in kept:
        lines += _baseline_lines(found, accepted, workflow.budget)
        written += [accepted.path] if accepted.path.exists() else []
    if path not in kept:
        write_atomically(path, workflow.text())
        written.insert(0, path)
        lines.append(
            f"Wrote {path}. It builds on the profile's default target. If pull requests share a"
            " warehouse, put `env_var('PR_NUMBER')` in that target's schema."
        )
        lines += _workflow_lines(workflow)
    for skill in skill_paths(workspace.repository, workspace.root):
        if skill.exists():
            kept.append(skill)
            lines.append(f"Left {skill} as it is.")
        else:
            write_atomically(skill, skill_text())
            written.append(skill)
            lines.append(f"Wrote {skill}, which teaches a coding agent to check its edits.")
    data: dict[str, object] = {"written": list(map(str, written)), "kept": list(map(str, kept))}
    if workflow.budget is not None:
        data["budget"] = workflow.budget
    return Result(data, [{"bullets": lines}])


def _baseline_lines(check: Run, accepted: AcceptedFindings, budget: int | None) -> list[str]:
    gaps = lacking(check)
    again = "dbt-dex check --accept"
    if check.left_out:
        again += f" --budget {budget or check.cost['estimate']}"
    if accepted.path.exists():
        count = plural(len(accepted.entries), "finding")
        lines = [f"Accepted {count} in {accepted.path}. `dbt-dex check --all` shows them."]
        if errors := [each for each in accepted.entries if each["severity"] == "error"]:
            names = [f"{e['rule']} in {place(e['node'], e.get('column'))}" for e in errors]
            lines.append(
                f"That includes {plural(len(errors), 'error')}: {some(names, 5)}. An accepted error"
                " is still wrong, but fails no check unless it gets worse. Fix it when you can."
            )
        if gaps:
            lines.append(f"It lacks what was not checked: {' '.join(sentences(gaps)[:3])}")
            lines.append(f"Once that can be checked, run `{again}`.")
        return lines
    if not check.left_out:
        raise DexError(f"Nothing was written. {why_incomplete(check, gaps)}")
    return [f"Wrote no baseline, since the budget let no model be read. Run `{again}` for one."]


def _workflow_lines(workflow: Workflow) -> list[str]:
    lines, variables = [], workflow.variables
    secrets = sorted(variables.needed)
    if workflow.budget is not None:
        lines.append(
            f"This warehouse is metered, so the workflow has `--budget {workflow.budget}`: the most"
            " cells that one check may read. That is twice the estimate for a change that reaches"
            " every model. A check that needs more exits 2."
        )
    if not workflow.has_profile:
        secrets.append(SECRET)
    if secrets:
        lines.append(f"Add these repository secrets: {', '.join(secrets)}.")
    if not workflow.has_profile:
        lines.append(
            f"{SECRET} is the text of a profiles.yml whose default target is for CI. It is needed"
            " since git does not track yours."
        )
    if optional := sorted(variables.passed - variables.needed):
        lines.append(f"These secrets are used if you add them: {', '.join(optional)}.")
    if others := sorted(variables.not_passed):
        lines.append(
            "No secret can be named for these environment variables. Add to the workflow's `env`"
            f" those that GitHub does not set: {', '.join(others)}."
        )
    if not workflow.source:
        lines.append("Add dbt-dex to packages.yml, since the workflow installs it from there.")
    return lines
