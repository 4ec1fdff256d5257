"""Every setting, and every key of a node's `meta.dex`. docs/settings.md is made from these.

A setting is a dbt variable under `dex`, or prefixed with `dex_`.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Generic

from dbt_dex.core.kinds import (
    ANYTHING,
    COUNT,
    ENTRIES,
    FLAG,
    FRACTION,
    LIST,
    MAPPING,
    NUMBER,
    TEXT,
    Entry,
    Kind,
    Value,
    refuse_unknown,
)
from dbt_dex.core.phrases import did_you_mean
from dbt_dex.core.spans import SPAN


@dataclass(frozen=True)
class Setting(Generic[Value]):
    """A dbt variable of ours, read as `run[SETTING]`."""

    name: str
    kind: Kind[Value]
    default: Value
    help: str


@dataclass(frozen=True)
class Meta(Generic[Value]):
    """A key under `meta.dex`, at the top level of a node or under its `config`."""

    name: str
    kind: Kind[Value]
    help: str

    def of(self, node: Entry) -> Value | None:
        holders = (node.get("config") or {}, node)
        stated: Entry = next(filter(None, ((h.get("meta") or {}).get("dex") for h in holders)), {})
        given, where = stated.get(self.name), f"`{self.name}` in `meta.dex` of {node['unique_id']}"
        return None if given is None else self.kind.read(given, where)


ALWAYS_IGNORED = Setting(
    "ignore_models", LIST, [], "Models, named one by one, whose `plan` findings do not count."
)
ESTIMATE_TOLERANCE = Setting(
    "estimate_tolerance", FRACTION, 0.005, "How far two catalog estimates may differ by chance."
)
JOINS = Setting("joins", ENTRIES, [], "Joins that no test, constraint or entity declares.")
MAX_ENTITIES = Setting("max_entities", COUNT, 40, "The most tables in a diagram.")
MAX_GUESSES = Setting(
    "max_guesses",
    COUNT,
    40,
    "Bounds the guesses that are measured for one object, and so the joins in one statement. Ten"
    " times as many text keys are searched by value.",
)
MAX_GUESS_ORPHANS = Setting(
    "max_guess_orphan_fraction",
    FRACTION,
    0.05,
    "A larger share of orphans disproves a join that was guessed from a weak name or values.",
)
MAX_LIST_VALUES = Setting(
    "max_list_values",
    COUNT,
    25,
    "A longer list of values gains one too often for that to be drift.",
)
MAX_ORPHANS = Setting(
    "max_orphan_fraction",
    FRACTION,
    0.5,
    "More orphans than this disprove a join with a clear name. Fewer are a defect of the data.",
)
SCRATCH_SCHEMA = Setting(
    "scratch_schema",
    TEXT,
    None,
    "On PostgreSQL, an existing schema for [scratch tables](warehouses.md#scratch-space), for a"
    " role that cannot create schemas.",
)
MUTANTS_PER_BUILD = Setting(
    "mutants_per_build",
    COUNT,
    200,
    "Mutants in one `dbt build`. Their tables exist together, so this bounds scratch space.",
)
MUTANT_TIMEOUT = Setting(
    "mutant_timeout",
    NUMBER,
    20,
    "Seconds before a mutant's statement is cancelled, or ten times the model's own time if that"
    " is longer.",
)
PROFILE_ALL_UP_TO = Setting(
    "profile_all_up_to", NUMBER, 50, "With no more objects than this, `map` profiles them all."
)
REPLAY_ROWS = Setting(
    "replay_rows",
    COUNT,
    100_000,
    "The rows of a parent that are replayed, rounded up to whole keys.",
)
ROW_CHANGE_FACTOR = Setting(
    "row_change_factor", NUMBER, 2, "Rows that shrink or grow by more than this factor are drift."
)
ROW_TOLERANCE = Setting(
    "row_tolerance",
    FRACTION,
    0,
    "The share of rows that a join may lose or repeat. A model's [`meta`](#meta) overrides it.",
)
RULES_URL = Setting(
    "rules_url",
    TEXT,
    None,
    "The rules page that SARIF links to. By default, where pip got dbt-dex.",
)
STATEMENT_TIMEOUT = Setting(
    "statement_timeout",
    NUMBER,
    1800,
    "Seconds before a statement is cancelled, and what it was for is [not"
    " checked](commands.md#what-was-not-checked). 0 is no limit. Needs Python.",
)
SUGGEST_PATIENCE = Setting(
    "suggest_patience",
    COUNT,
    90,
    "How long a model's search goes on while it kills nothing, in invented stories. A count, so"
    " that runs repeat.",
)
TOP_OBJECTS = Setting("top_objects", COUNT, 25, "How many objects `map` profiles without `full`.")
WORSE_FACTOR = Setting(
    "worse_factor",
    NUMBER,
    4,
    "An accepted finding is worse when the odds of a row being affected grow by more than this, and"
    " by over 1% of the rows: from 10% to 31%, or from 60% to 86%. Less is taken for other data.",
)
BLOCKING_CONFIDENCE = Setting(
    "pii_blocking_confidence",
    FRACTION,
    0.5,
    "The confidence from which a PII flag is a finding. Any flag hides the range.",
)

MACRO_SETTINGS: list[Setting[object]] = [
    Setting("waivers", ENTRIES, [], "See [Waivers](#waivers)."),
    Setting(
        "pii_patterns",
        ENTRIES,
        [],
        "More PII names: whole words in any case style, `|` between alternatives and `*` for "
        "anything. `confidence` defaults to 0.8.",
    ),
    BLOCKING_CONFIDENCE,
    Setting(
        "shape_rows",
        COUNT,
        1000,
        "Rows whose shapes are matched. Enough for a fraction, and cheap.",
    ),
    Setting(
        "shape_match_fraction",
        FRACTION,
        0.3,
        "The share of values that must have a PII shape. A mixed contact column still counts, "
        "while the tenth of all numbers that pass a card's check digit does not.",
    ),
    Setting(
        "inner_match_fraction",
        FRACTION,
        0.01,
        "The share of free texts or JSON values that must hold an email, a phone number or a card"
        " number.",
    ),
    Setting(
        "tiny_vocabulary",
        COUNT,
        10,
        "So few distinct values, each ten times on average, are labels and not places or people.",
    ),
    Setting(
        "max_columns",
        COUNT,
        10000,
        "A wider object is one `unreadable_object` finding, and its columns are not read. "
        "BigQuery allows no more.",
    ),
    Setting("columns_per_query", COUNT, 50, "Keeps a statement within every engine's limits."),
    Setting(
        "exact_below_rows",
        NUMBER,
        10000,
        "Up to this size, exact distinct counts cost less than a second statement.",
    ),
    Setting(
        "recount_from",
        FRACTION,
        0.75,
        "A column estimated this close to unique is recounted. Estimates can be a quarter off.",
    ),
    Setting("max_recounts", COUNT, 8, "Columns recounted exactly, best first."),
    Setting(
        "nearly_unique",
        FRACTION,
        0.9,
        "A column this close to unique is kept out of composite keys: any partner would do.",
    ),
    Setting(
        "small_table_rows",
        NUMBER,
        100,
        "In a table with fewer rows, no combination of columns is ruled out as a key.",
    ),
    Setting(
        "tiny_table_rows",
        COUNT,
        30,
        "In fewer rows, a label or a date that is unique is no key unless it is the grain.",
    ),
    Setting(
        "distinct_slack",
        NUMBER,
        1.25,
        "The margin on an estimated distinct count when composite keys are ruled out.",
    ),
    Setting(
        "max_key_members", COUNT, 12, "Columns that may be part of a composite key, best first."
    ),
    Setting(
        "refute_rows", COUNT, 20000, "Rows searched for a duplicate before a key gets a full scan."
    ),
    Setting("max_refutations", COUNT, 30, "Composite keys of each width tried on `refute_rows`."),
    Setting("max_key_probes", COUNT, 6, "Combinations of one object that get a full scan."),
    Setting(
        "large_table_rows",
        COUNT,
        500000,
        "In a table with more rows, keys are tried one at a time until one is proven.",
    ),
    Setting(
        "mixed_shape_fraction",
        FRACTION,
        0.05,
        "A smaller group in a string key is taken for chance.",
    ),
    Setting(
        "metered",
        FLAG,
        None,
        "Whether scans need a [budget](commands.md#cost). By default the warehouse decides.",
    ),
    Setting(
        "assumed_rows",
        COUNT,
        1000000,
        "The size at which an object with no row count is priced until it is counted.",
    ),
    Setting(
        "ranking_hints",
        LIST,
        [],
        "Parts of `schema.name`, with `*` for anything, that lift an object's score halfway to 1.",
    ),
    Setting(
        "models", FLAG, False, "Enables the [package's own tables](ci.md#dbt-build-as-the-gate)."
    ),
    Setting("budget", NUMBER, None, "The `budget` of any command or test that is given none."),
    Setting(
        "max_bytes",
        NUMBER,
        None,
        "The most bytes that BigQuery may bill for one command or test. See [its "
        "cost](warehouses.md#bigquerys-bytes).",
    ),
]
"""Those that the macros read too, so `make generated` copies them into Jinja."""

COLUMNS = Meta("columns", ANYTHING, "On an exposure: [what it reads](#what-an-exposure-reads).")
CURSOR = Meta("cursor", LIST, "For `replay`: the `column` or `parent.column` that rows arrive by.")
EXPECT_ROW_FANOUT = Meta("expect_row_fanout", FLAG, "This model's joins are meant to repeat rows.")
EXPECT_ROW_LOSS = Meta("expect_row_loss", FLAG, "This model's joins are meant to drop rows.")
KEEPS_HISTORY = Meta(
    "keeps_history", FLAG, "For `replay`: it differs from a full build on purpose."
)
LATE_BY = Meta("late_by", SPAN, "For `replay`: how late a row may arrive, such as `3 days`.")
OWN_TOLERANCE = Meta("row_tolerance", FRACTION, "The setting `row_tolerance`, for this model.")
WAIVERS = Meta("waivers", ENTRIES, "[Waivers](#waivers) on this node or column.")

_DECLARED = [*globals().values(), *MACRO_SETTINGS]
SETTINGS = {each.name: each for each in _DECLARED if isinstance(each, Setting)}
META = {each.name: each for each in _DECLARED if isinstance(each, Meta)}


class Settings(dict[str, Any]):
    """The values by name, as macros read them. One that is not set has its default."""

    def __missing__(self, name: str) -> object:
        return SETTINGS[name].default


def read_settings(scopes: Iterable[Mapping[Any, Any]], render: Callable[[str], str]) -> Settings:
    """`scopes` are `vars` mappings, weakest first."""
    given: dict[str, object] = {}
    for scope in scopes:
        given |= MAPPING.read(scope.get("dex") or {}, "The variable `dex`")
        prefixed = {str(k)[4:]: v for k, v in scope.items() if str(k).startswith("dex_")}
        # A project may have `dex_` variables of its own, so only a near miss is refused.
        given |= {
            n: v for n, v in prefixed.items() if n in SETTINGS or did_you_mean(n, SETTINGS, 0.8)
        }
    refuse_unknown(given, SETTINGS, "dex setting")
    settings = Settings()
    for name, value in given.items():
        if value is not None:  # dbt leaves the Jinja in a variable unrendered until it is read
            value = render(value) if isinstance(value, str) and "{{" in value else value
            settings[name] = SETTINGS[name].kind.read(value, f"The setting `{name}`")
    return settings
