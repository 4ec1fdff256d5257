"""Mutants and the results of models, as `mutate` prints and stores them."""

from collections import Counter
from typing import Literal, NotRequired

from typing_extensions import TypedDict

Status = Literal["killed", "survived", "rejected", "timeout"]
STATUSES: tuple[Status, ...] = ("killed", "survived", "rejected", "timeout")


class MutantRows(TypedDict):
    """How a mutant's rows compare with its model's, on today's data."""

    model_rows: int
    mutant_rows: int
    only_in_model: int
    only_in_mutant: int


class MutantRecord(TypedDict):
    """One planted defect, and what the tests made of it."""

    id: str
    operator: str
    description: str
    cte: str | None
    line: int | None
    diff: str | None
    caught_by: str
    status: Status | None
    """None until it has been tried."""
    killed_by: list[str]
    warned_by: list[str]
    killed_downstream_by: list[str] | None
    equivalence: Literal["distinguishable", "same_on_this_data"] | None
    comparison: MutantRows | None
    equivalent_because: NotRequired[str]
    suggested_test: NotRequired[str]
    suggested_data_test: NotRequired[str]
    not_killed_because: NotRequired[str | None]


class SuggestedDataTest(TypedDict):
    """A singular test that was written, with the generic test that says the same."""

    test: str
    arguments: dict[str, object]
    file: str
    kills: list[str]


class ModelRecord(TypedDict):
    """The mutants of one model, and its score."""

    node: str
    path: str
    basis: str
    measured_at: str
    engine: str | None
    tests: int
    excluded_tests: dict[str, str]
    """Why each of these tests cannot kill."""
    not_mutated: str | None
    not_compared: str | None
    caution: str | None
    mutants: list[MutantRecord]
    equivalent: list[MutantRecord]
    left_out: int
    score: float | None
    suggested_data_tests: NotRequired[list[SuggestedDataTest]]


class Suggestions(TypedDict):
    """What `suggest_tests` wrote, and how many survivors that kills."""

    files: list[str]
    tests: int
    data_test_files: list[str]
    killed: int
    remaining: int
    held_back: int
    """Of those that remain, how many a story tells from the model. `all_tests` is for them."""
    statements: int


class MutationData(TypedDict):
    """The `data` of the command's envelope."""

    score: float | None
    counts: dict[Status, int]
    equivalent: int
    reused: int
    models: list[ModelRecord]
    suggested: Suggestions | None


def score(mutants: list[MutantRecord]) -> float | None:
    counts = Counter(mutant["status"] for mutant in mutants)
    judged = counts["killed"] + counts["survived"]
    return counts["killed"] / judged if judged else None


def with_verdicts(model: ModelRecord, judged: list[MutantRecord], total: int) -> ModelRecord:
    """The model's result where these, of `total` mutants, have been tried."""
    mutants = [each for each in judged if "equivalent_because" not in each]
    return {
        **model,
        "mutants": mutants,
        "equivalent": [each for each in judged if "equivalent_because" in each],
        "left_out": total - len(judged),
        "score": score(mutants),
    }


def changed_rows(counts: MutantRows | None) -> int:
    return max(counts["only_in_model"], counts["only_in_mutant"]) if counts else 0
