"""`plan`: run the rules on every change, and give the verdict."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from dbt_dex.analysis.lineage import Lineage
from dbt_dex.commands.plan import (  # noqa: F401  (they register their rules)
    contract_rules,
    increment_rules,
    reader_rules,
    storage_rules,
)
from dbt_dex.commands.plan.baseline import compile_both, state_folder, with_inputs
from dbt_dex.commands.plan.change import Impact
from dbt_dex.commands.plan.edits import BUILT, RECOMPILED, Edits
from dbt_dex.commands.plan.inputs import Variables, names_read, spoken
from dbt_dex.commands.plan.literals import Literals
from dbt_dex.commands.plan.project_rules import project_risks
from dbt_dex.commands.plan.risk import RULES, VERDICTS, Found, Risk
from dbt_dex.core.errors import DexError
from dbt_dex.core.phrases import did_you_mean, plural, short_name, some
from dbt_dex.core.records import Block, Result
from dbt_dex.core.run import Run, Site
from dbt_dex.project.artifacts import load_project
from dbt_dex.project.compiled import compiled_project
from dbt_dex.project.exposures import owner
from dbt_dex.project.files import newer_files
from dbt_dex.project.manifest import Project
from dbt_dex.project.state import select_state


def run_plan(site: Site, run: Run) -> Result:
    before, after = _sides(site, run)
    accepted = _accepted(site, run, before, after)
    edits, found = compare(before, after, with_inputs(site, after, site.root), site.root)
    run.notes.extend(_notes(edits))

    verdicts = ["safe"]
    for name, risk, chain in [*found, *_staleness(site, run, after)]:
        reason = accepted.get(chain[-1])
        verdicts += [] if reason == "ignored" else [risk.verdict]
        project = edits.after if chain[-1] in after.nodes else before
        _report(site, run, project, name, risk, chain, reason)
    data = {"verdict": max(verdicts, key=VERDICTS.index), **_selection(before, after, edits)}
    return Result(data, _blocks(site, data))


def compare(
    before: Project, after: Project, variables: Variables, root: Path
) -> tuple[Edits, list[Found]]:
    literals = Literals(Lineage(after, root).dialect, before, after)
    edits = Edits(literals.linked(before), literals.linked(after), variables)
    impact = Impact(edits, literals, root)
    changes = list(impact.changes())
    found = [
        (rule.__name__, risk, change.chain(risk.column))
        for change in changes
        for rule in RULES
        for risk in rule(change, impact)
    ]
    found += increment_rules.recomputed_keys(impact)
    return edits, [*project_risks(edits, changes), *_by_cause(edits, found)]


def _by_cause(edits: Edits, found: list[Found]) -> Iterator[Found]:
    """Name the variable behind a finding, and make one finding of all the guesses of one cause."""
    guesses: dict[str, list[Found]] = {}
    for name, risk, chain in found:
        cause = _variables_behind(edits, chain[0])
        if any(edits.incomparable(edits.after.nodes[key]) for key in chain):
            risk = replace(risk, verdict="review")
        if risk.guess:
            guesses.setdefault(cause or f"the edit of {chain[0]}", []).append((name, risk, chain))
        else:
            message = risk.message + f" It comes from {cause}." * bool(cause)
            yield name, replace(risk, message=message), chain
    for cause, group in guesses.items():
        name, risk, chain = group[0]
        others = sorted({edits.after.nodes[each[-1]].name for *_, each in group[1:]})
        text = f"It computes with this column, whose type {cause} may change."
        text += f" Also affected: {', '.join(others)}." * bool(others)
        yield name, replace(risk, message=text), chain


def _variables_behind(edits: Edits, key: str) -> str:
    node = edits.after.nodes[key]
    if edits.why(node) != RECOMPILED:
        return ""
    code = edits.now.code(node)
    changed = edits.inputs(node.package, code)
    return spoken(names_read(code)).replace(", ", " or ") if changed is None else spoken(changed)


def _selection(before: Project, after: Project, edits: Edits) -> dict[str, Any]:
    """What `state:modified+` selects, and apart from that what differs and it leaves out."""
    modified = select_state("modified", before, after)
    why = {key: edits.why(node) for key, node in edits.after.nodes.items()}
    labels = dict.fromkeys(modified, "modified") | {key: v for key, v in why.items() if v}
    selected = after.hops(modified)
    reached = edits.after.hops(filter(why.get, why))
    missed = {key: count for key, count in reached.items() if key not in selected}
    return {
        name: [
            {"node": key, "hops": count, "change": labels.get(key)}
            for key, count in hops.items()
            if key in after.nodes and after.nodes[key].kind in BUILT
        ]
        for name, hops in (("subgraph", selected), ("missed", missed))
    }


def _notes(edits: Edits) -> Iterator[str]:
    if not edits.same_target:
        yield "The baseline seems to be of another target, so databases and schemas may differ."
    if edits.before.inputs is None:
        yield (
            "The baseline holds no variables, so a change of one shows only in compiled SQL, and"
            " an edit of a seed over 1 MB not at all. `snapshot` and `against` record both."
        )


def _sides(site: Site, run: Run) -> tuple[Project, Project]:
    if run.options["against"]:
        before, after = compile_both(site, run.options["against"])
        if not site.compiler:  # the CLI had no manifest to read the waivers under `meta` from
            site.dex.context["graph"] = after.manifest
            run.waivers[:] = site.dex._waivers(run.settings)
    else:
        folder = state_folder(site, run)
        if folder.resolve() == site.artifacts.resolve():
            raise DexError("`state` is the project's own target path. Copy the baseline elsewhere.")
        remedy = "Run `dbt compile` and `dbt-dex snapshot` on the base branch, or pass `state`."
        before, after = load_project(folder, remedy), compiled_project(site)
    # A source that only one catalog lists has not changed.
    sources = {
        k: v for side in (before, after) for k, v in side.catalog.items() if k.startswith("source.")
    }
    for side in (before, after):
        side.catalog = sources | {k: v for k, v in side.catalog.items() if k.startswith("source.")}
    return before, after


def _accepted(site: Site, run: Run, *projects: Project) -> dict[str, str]:
    """The reason for each node that is acknowledged or ignored."""
    known: dict[str, set[str]] = {}
    for node in (node for project in projects for node in project.nodes.values()):
        for name in (node.id, node.name, node.id.split(".", 2)[2]):
            known.setdefault(name.lower(), set()).add(node.id)
    reasons: dict[str, str] = {}
    ignored = run.options["ignore_models"] + run.settings["ignore_models"]
    for reason, names in (("acknowledged", run.options["acknowledge"]), ("ignored", ignored)):
        for name in (word for text in names for word in text.split()):
            if name.lower() not in known:
                hint = did_you_mean(name, [each for each in known if "." not in each])
                raise DexError(f"No model `{name}` can be {reason}. Name models one by one.{hint}")
            reasons |= dict.fromkeys(known[name.lower()], reason)
    return reasons


def _staleness(site: Site, run: Run, after: Project) -> Iterator[Found]:
    from_disk = not site.compiler and not run.options["against"]
    if from_disk and (newer := newer_files(after, site.root, site.artifacts / "manifest.json")):
        text = f"The manifest is older than {some(newer, 3)}."
        yield (
            "stale_manifest",
            Risk("review", text, "Run `dbt compile`, then plan again."),
            ["manifest.json"],
        )


def _report(
    site: Site,
    run: Run,
    project: Project,
    rule: str,
    risk: Risk,
    chain: list[str],
    reason: str | None,
) -> None:
    reached = (project.nodes[key] for key in project.hops(chain[-1:]) if key in project.nodes)
    exposures = [{"exposure": n.id, "owner": owner(n)} for n in reached if n.kind == "exposure"]
    text = f"{risk.verdict.capitalize()}. {risk.message}"
    if len(chain) > 1:
        text += f" Chain: {' > '.join(map(site.dex._short_name, chain))}."
    if exposures:
        names = (f"{short_name(e['exposure'])} ({e['owner'] or 'no owner'})" for e in exposures)
        text += f" Reaches: {', '.join(names)}."
    review = risk.verdict == "review"
    run.report(rule, "warn" if review else "error", chain[-1], text, risk.fix, risk.column)
    more: Any = {"verdict": risk.verdict, "chain": chain, "exposures": exposures, "waived": reason}
    run.findings[-1].update(more)


def _blocks(site: Site, data: dict[str, Any]) -> list[Block]:
    blocks: list[Block] = [{"heading": f"Verdict: {data['verdict']}"}]
    texts = {
        "subgraph": "`state:modified+` would build {}, tests aside.",
        "missed": "It would miss {} that the change also reaches.",
    }
    for name, text in texts.items():
        rows = [[short_name(n["node"]), n["hops"], n["change"] or ""] for n in data[name]]
        if rows or name == "subgraph":
            blocks.append({"text": text.format(plural(len(rows), "node"))})
        blocks += [{"table": [["node", "hops", "change"], *rows]}] if rows else []
    return blocks
