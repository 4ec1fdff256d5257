"""What a change does to the SQL, tests and exposures that read columns."""

from collections import Counter

from dbt_dex.commands.plan.change import Change, Impact, by_name
from dbt_dex.commands.plan.risk import Risk, Risks, rule
from dbt_dex.core.phrases import mentioned
from dbt_dex.project.exposures import columns_read
from dbt_dex.project.manifest import Node, Project
from dbt_dex.semantics.columns.namespace import OUTER
from dbt_dex.semantics.columns.shape import Origin

RESTORE = "Keep the column, or change this reader in the same pull request."
_NAME_THEM = "List the columns of each branch by name."
_PROBLEMS = {
    "missing": ("breaking", "It reads `{}`, which is not there.", RESTORE),
    "ambiguous": ("breaking", "`{}` is now in two of its relations.", "Qualify the name."),
    "union_width": ("breaking", "The branches of a union have {} columns.", _NAME_THEM),
    "union_swap": ("review", "A union now puts {}.", _NAME_THEM),
    "union_unknown": ("review", "A branch with unknown columns is stacked under {}.", _NAME_THEM),
    "natural_join": ("review", "A natural join now matches on: {}.", "Write its condition out."),
    "ungrouped": ("review", "`{}` does not seem to fit its GROUP BY.", "Check the grouping."),
    "risky_cast": (
        "review",
        "The new cast of {} fails on a value that does not fit.",
        "Check the data.",
    ),
}


@rule("error")
def broken_reference(change: Change, _: Impact) -> Risks:
    """Breaking when a model or test reads a column that is gone or ambiguous, or a union's branches
    differ in width. Review when columns meet in a new order, or a new cast can fail. Change the
    reader too."""
    for kind, name in change.problems:
        verdict, text, fix = _PROBLEMS[kind]
        column = name if kind in ("missing", "ambiguous") else None
        yield Risk(verdict, text.format(name), fix, column)
    old = {pair for each in change.before for pair in each.usage.union_pairs}
    new = {pair for each in change.after for pair in each.usage.union_pairs}
    if not any(kind.startswith("union") for kind, _ in change.problems):
        lefts, rights = {left for left, _ in old}, {right for _, right in old}
        for left, right in sorted(new - old):
            if left != right and left in lefts and right in rights:
                yield Risk("review", f"By position, {right} now lands in {left}.", _NAME_THEM, left)


@rule("warn", "Check that the expression takes the new type.")
def retyped_input(change: Change, _: Impact) -> Risks:
    """Review. SQL computes with a column whose kind of type may have changed."""
    used = {origin for each in change.after for origin in each.usage.computed_on}
    for cause in change.causes:
        for was, now in cause.stored.retyped:
            same_family = was.type.family is not None and was.type.family == now.type.family
            if not same_family and Origin(cause.node.id, now.name) in used:
                text = f"It computes with this column, which goes from {was.type} to {now.type}."
                guess = not (was.type.known or now.type.known)
                yield Risk("review", text, column=now.name, guess=guess)


@rule("warn", "Qualify the name.")
def captured_name(change: Change, _: Impact) -> Risks:
    """Review. A bare name now means another thing, such as a column of the outer query."""
    if not change.before or not all(each.read for each in (*change.before, *change.after)):
        return
    old, new = (Counter(side[-1].usage.borrowed) for side in (change.before, change.after))
    moved = {f.name.lower() for c in change.causes for f in (*c.stored.added, *c.stored.dropped)}
    broken = {problem.name.lower() for problem in change.problems}
    for name, meaning in sorted((new - old) + (old - new)):
        gained = new[name, meaning] > old[name, meaning]
        if name not in broken and (name in moved or (gained and meaning == OUTER)):
            text = f"The bare name {'now' if gained else 'no longer'} means {meaning}."
            yield Risk("review", text, column=name)


@rule("warn")
def unknown_columns(change: Change, _: Impact) -> Risks:
    """Review. The columns cannot be resolved, or unparsed text mentions a dropped name. A
    `catalog.json` resolves `*` from a source; otherwise review it yourself."""
    node = change.node
    reason = next((each.reason for each in change.after if each.fields is None), None)
    earlier = next((each.reason for each in change.before if each.fields is None), None)
    if node.kind in ("model", "snapshot") and (reason or earlier):
        text = f"Its columns are unknown: {reason or f'in the baseline {earlier}'}."
        yield Risk("review", text, "Review it yourself, or put a catalog.json beside the manifest.")
    elif node.kind == "source" and change.old:
        yield Risk("review", "The source's columns changed.", "Check its readers.")
    elif node.kind == "test" and not change.is_read and change.edit:
        yield Risk("review", f"Its SQL was not checked: {reason}.", "Review it yourself.")
    resolved = change.is_read and all(cause.stored.new for cause in change.causes)
    if resolved or node.kind in ("exposure", "unit_test"):
        return
    keys = ("raw_code", "compiled_code", "entities", "dimensions", "measures")
    texts, lost = [*map(node.raw.get, keys), node.arguments], change.lost_upstream
    for name in mentioned(lost, " ".join(map(str, texts))):
        text = f"Its text mentions this name, which {lost[name].node.name} has lost."
        yield Risk("review", text, RESTORE, name)


@rule("warn")
def unseen_branch(change: Change, impact: Impact) -> Risks:
    """Review. The manifest lacks SQL that a build would run. `dbt run-operation dex_plan` compiles
    both sides of `is_incremental()`."""
    if change.unseen_branch:
        text = "Its manifest holds one side of is_incremental(), and the other needs dbt to render."
        yield Risk("review", text, "Run `dbt run-operation dex_plan`, which compiles both.")
    node = change.node
    is_hidden = not impact.edits.are_as_built(node)
    if node.kind == "model" and is_hidden and impact.edits.now.knows_command(node):
        text = "Its SQL depends on flags.WHICH, so `dbt build` may run what `dbt compile` hides."
        yield Risk("review", text, "Plan with manifests from `dbt build`, or review it yourself.")


@rule("warn", "Check that the rows mean the same.")
def repointed_ref(change: Change, impact: Impact) -> Risks:
    """Review. A model reads another relation than before, as after a new latest version."""
    old, node, edits = change.old, change.node, impact.edits
    if not old or node.kind not in ("model", "snapshot"):
        return
    was = {each.id for each in _stored_parents(edits.before, old)}
    now = {edits.old.get(each.id, each).id for each in _stored_parents(edits.after, node)}
    if (gone := sorted(was - now)) and (come := sorted(now - was)):
        yield Risk("review", f"It reads {', '.join(come)} in place of {', '.join(gone)}.")
    if change.edit:
        earlier, later = (
            {name for sql in impact.sql(*side) for name in edits.literals.outside(sql)}
            for side in ((impact.before, old), (impact.after, node))
        )
        for name in sorted(later - earlier):
            text = f"It now reads {name}, which is no model or source of the project."
            yield Risk("review", text, "Check that it exists, or declare it as a source.")


def _stored_parents(project: Project, node: Node) -> set[Node]:
    found: set[Node] = set()
    for parent in (project.nodes[key] for key in node.parents if key in project.nodes):
        inlined = parent.materialized == "ephemeral"
        found |= _stored_parents(project, parent) if inlined else {parent}
    return found


@rule("error")
def broken_unit_test(change: Change, impact: Impact) -> Risks:
    """Breaking. A fixture names a column that is gone, or an input has no fixture. Update the
    test."""
    project, test = impact.edits.after, change.node
    if test.kind == "model":
        for each in (child for child in project.children[test.id] if child.kind == "unit_test"):
            yield from _fixtures(each, change, impact)
    elif test.kind == "unit_test" and change.edit:
        yield from _fixtures(test, change, impact)


def _fixtures(test: Node, change: Change, impact: Impact) -> Risks:
    project, fix = impact.edits.after, f"Update the unit test {test.name}."
    model = project.nodes[test.parents[0]]
    inputs = [(project.resolve(each["input"]) or model, each) for each in test.raw["given"]]
    for key in sorted(set(model.parents) - {node.id for node, _ in inputs}):
        yield Risk("breaking", f"The unit test {test.name} has no fixture for {key}.", fix)
    retyped = {(each.node.id, name) for each in (change, *change.causes) for name in each.retyped}
    for node, fixture in [*inputs, (model, test.raw["expect"])]:
        fields, rows = impact.stored(node), fixture["rows"]
        if isinstance(rows, str) and not change.columns.is_empty:
            yield Risk("review", f"The unit test {test.name} has a fixture in SQL.", fix)
        names = {name.lower() for row in rows for name in row} if isinstance(rows, list) else set()
        for name in sorted(names):
            if fields is not None and name not in by_name(fields):
                text = f"The unit test {test.name} gives {node.name} this column, which it lacks."
                yield Risk("breaking", text, fix, name)
            elif (node.id, name) in retyped:
                text = f"The unit test {test.name} has values for this column, whose type changed."
                yield Risk("review", text, fix, name)


@rule("error", "Keep the column until its owner has moved off it.")
def broken_exposure(change: Change, impact: Impact) -> Risks:
    """Breaking. A column that an exposure lists is gone, whatever the contract says."""
    node, project = change.node, impact.edits.after
    for parent, name in columns_read(project, node) if node.kind == "exposure" else []:
        keys = [parent] if parent else node.parents
        holders = [project.nodes[key] for key in keys if key in project.nodes]
        shapes = [impact.stored(holder) for holder in holders]
        if None not in shapes and not any(name.lower() in by_name(shape) for shape in shapes):
            where = ", ".join(holder.name for holder in holders) or parent
            text = f"The exposure reads this column of {where}, which lacks it."
            yield Risk("breaking", text, column=name)
