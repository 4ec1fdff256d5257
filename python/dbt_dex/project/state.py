"""What dbt's `state:` selectors pick, from two manifests and without dbt."""

from collections.abc import Callable

from dbt_dex.core.errors import DexError
from dbt_dex.core.kinds import Entry
from dbt_dex.project.manifest import SECTIONS, Node, Project

_PLACE = ("database", "schema", "alias")
_PARSED = ("model", "seed", "snapshot", "test", "analysis", "operation", "function")
_FIELDS = {
    "model": "fqn latest_version access deprecation_date",
    "function": "fqn arguments returns",
    "source": "fqn database schema identifier quoting freshness loaded_at_field external",
    "exposure": "fqn type owner maturity url description label",
    "metric": "type description label",
    "semantic_model": (
        "model description defaults entities dimensions measures config group primary_entity"
    ),
    "saved_query": "query_params description label config group exports tags",
    "unit_test": "model given expect overrides",
}
_TEST_SETTINGS = "severity where limit fail_calc warn_if error_if store_failures store_failures_as"
_CONSTRAINED = ("table", "incremental")
_NEEDS_OLD = ("source", "exposure", "metric", "semantic_model", "saved_query")
"""dbt does not count a new one of these as modified."""


def select_state(selector: str, before: Project, after: Project) -> list[str]:
    """The unique ids that `state:<selector>` names."""
    old, new = (
        {key: raw for name in SECTIONS for key, raw in (side.manifest.get(name) or {}).items()}
        for side in (before, after)
    )
    macros = edited_macros(before, after)

    def calls_edited_macro(key: str) -> bool:
        return bool(macros) and not macros.isdisjoint(after.macros_under(Node.read(new[key])))

    def modified(key: str) -> bool:
        if key not in old:
            return new[key]["resource_type"] not in _NEEDS_OLD or calls_edited_macro(key)
        return _contents(old[key]) != _contents(new[key]) or calls_edited_macro(key)

    def differs(aspect: Callable[[Entry], object], *kinds: str) -> Callable[[str], bool]:
        return lambda key: (
            new[key]["resource_type"] in (*_PARSED, *kinds)
            and (key not in old or aspect(old[key]) != aspect(new[key]))
        )

    checks: dict[str, Callable[[str], bool]] = {
        "new": lambda key: key not in old,
        "old": lambda key: key in old,
        "modified": modified,
        "unmodified": lambda key: not modified(key),
        "modified.body": differs(_body),
        "modified.configs": differs(_config, *_NEEDS_OLD),
        "modified.persisted_descriptions": differs(_persisted),
        "modified.relation": differs(_relation, "source"),
        "modified.macros": calls_edited_macro,
        "modified.contract": differs(_contract),
    }
    if selector not in checks:
        raise DexError(f"There is no selector `state:{selector}`. Use one of: {', '.join(checks)}.")
    return [key for key in new if checks[selector](key)]


def edited_macros(before: Project, after: Project) -> set[str]:
    """The macros that were added, removed or changed."""
    old, new = before.manifest["macros"], after.manifest["macros"]
    return {
        key
        for key in old.keys() | new.keys()
        if old.get(key, {}).get("macro_sql") != new.get(key, {}).get("macro_sql")
    }


def _contents(raw: Entry) -> list[object]:
    kind = str(raw["resource_type"])
    found: list[object] = [_bare(raw.get(name)) for name in _FIELDS.get(kind, "fqn").split()]
    if kind in _PARSED and not raw.get("test_metadata"):
        found += [_body(raw), _persisted(raw), _relation(raw), _contract(raw)]
    if kind == "exposure":
        found.append(set(raw["depends_on"]["nodes"]))
    return [*found, _config(raw)]


def _body(raw: Entry) -> object:
    return raw.get("checksum" if raw["resource_type"] == "seed" else "raw_code")


def _config(raw: Entry) -> object:
    given, kind = raw.get("unrendered_config") or {}, raw["resource_type"]
    if kind == "test":
        return {name: given[name] for name in _TEST_SETTINGS.split() if name in given}
    ignored = (*_PLACE, "tags", "group") if kind in _PARSED else ()
    return {name: value for name, value in given.items() if name not in ignored}


def _persisted(raw: Entry) -> object:
    wanted = raw["config"].get("persist_docs") or {}
    columns = {name: each.get("description") for name, each in (raw.get("columns") or {}).items()}
    return (
        raw.get("description") if wanted.get("relation") else None,
        columns if wanted.get("columns") else None,
    )


def _relation(raw: Entry) -> object:
    if raw["resource_type"] == "source":
        return [raw.get(name) for name in ("database", "schema", "identifier")]
    return [(raw.get("unrendered_config") or {}).get(name) for name in _PLACE]


def _contract(raw: Entry) -> object:
    """What dbt-core's checksum of a contract covers. dbt 2 writes none."""
    if not (raw.get("contract") or {}).get("enforced"):
        return None
    columns = {n: [c.get("data_type"), c.get("constraints")] for n, c in raw["columns"].items()}
    kind = raw["config"].get("materialized")
    return _bare([columns, [kind, raw.get("constraints")] if kind in _CONSTRAINED else None])


def _bare(value: object) -> object:
    """Without what is empty, which one version of dbt writes and another leaves out."""
    if isinstance(value, dict):
        return {k: bare for k, each in value.items() if (bare := _bare(each)) is not None} or None
    if isinstance(value, list):
        return [_bare(each) for each in value] or None
    return None if value == "" else value
