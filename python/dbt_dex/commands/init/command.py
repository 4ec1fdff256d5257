"""`init`: set a project up for pull requests. It overwrites nothing."""

from dataclasses import replace
from pathlib import Path

from dbt_dex.commands.init.workflow import SECRET, Workflow
from dbt_dex.core.accepted import AcceptedFindings
from dbt_dex.core.files import write_atomically
from dbt_dex.core.phrases import plural
from dbt_dex.core.records import Result
from dbt_dex.core.run import Delegate, Run
from dbt_dex.core.warehouse import Compiler
from dbt_dex.core.workspace import Workspace


def run_init(
    run: Run,
    workspace: Workspace,
    compiler: Compiler,
    accepted: AcceptedFindings,
    delegate: Delegate,
) -> Result:
    rest, flag = compiler.manifest_rest(), "--profiles-dir="
    workflow = Workflow(
        top=workspace.repository,
        root=workspace.root.resolve(),
        profiles=next(
            Path(f.removeprefix(flag)) for f in workspace.dbt_flags if f.startswith(flag)
        ),
        adapter=rest["metadata"]["adapter_type"],
        dbt_version=rest["metadata"]["dbt_version"],
        has_package=any(key.startswith("macro.dex.") for key in rest["macros"]),
    )
    path = workspace.repository / ".github" / "workflows" / "dbt-dex.yml"
    kept = [each for each in (path, accepted.path) if each.exists()]
    lines = [f"Left {each} as it is." for each in kept]
    if accepted.path not in kept:
        found = replace(run.aside(), notes=run.notes)
        delegate(found, "check", accept=True)
        count = plural(len(accepted.entries), "finding")
        lines.append(f"Accepted {count} in {accepted.path}. `dbt-dex check --all` shows them.")
    if path not in kept:
        write_atomically(path, workflow.text())
        lines.append(f"Wrote {path}. It builds on the profile's default target.")
        secrets = workflow.variables + [SECRET] * (not workflow.has_profile)
        lines += [f"Add these repository secrets: {', '.join(secrets)}."] * bool(secrets)
        if not workflow.has_profile:
            lines.append(f"{SECRET} is the text of a profiles.yml whose default target is for CI.")
        if not workflow.source:
            lines.append("Add dbt-dex to packages.yml, since the workflow installs it from there.")
    written = [str(each) for each in (path, accepted.path) if each not in kept]
    return Result({"written": written, "kept": list(map(str, kept))}, [{"bullets": lines}])
