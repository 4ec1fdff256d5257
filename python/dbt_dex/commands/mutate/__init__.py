"""`mutate`: mutation testing."""

from dbt_dex.core.command import (
    AGAINST,
    ALLOW_PRODUCTION,
    BUDGET,
    EXCLUDE,
    SELECT,
    SUGGEST_TESTS,
    Command,
    Option,
)
from dbt_dex.core.kinds import COUNT, FLAG, FRACTION, TEXT, choice

ENGINE = Option(
    "engine", choice("query", "build"), "query", "Judge on the open connection, or under dbt build."
)
DOWNSTREAM = Option(
    "downstream",
    FLAG,
    False,
    "Also try survivors against the tests of the models downstream.",
    for_agents=True,
)
MIN_SCORE = Option(
    "min_score",
    FRACTION,
    None,
    "Fail when a smaller share of all mutants is killed.",
    for_agents=True,
)
MAX_MUTANTS = Option(
    "max_mutants",
    COUNT,
    None,
    "The most mutants to try, spread over the operators.",
    for_agents=True,
)
SHARD = Option("shard", TEXT, None, "Try only part k of n, written k/n.")
REPORT = Option("report", TEXT, None, "Write a JSON report for Stryker's viewers to this file.")
FRESH = Option("fresh", FLAG, False, "Try every mutant again, whatever is stored.", for_agents=True)
ALL_TESTS = Option("all_tests", FLAG, False, "Suggest every test that it finds, not the best few.")
MUTATE_COMMAND = Command(
    "mutate",
    "Plant one defect at a time, and see which tests complain.",
    [
        *(SELECT, EXCLUDE, ENGINE, DOWNSTREAM, MIN_SCORE, MAX_MUTANTS),
        *(AGAINST, FRESH, SHARD, REPORT, SUGGEST_TESTS, ALL_TESTS, ALLOW_PRODUCTION, BUDGET),
    ],
    "error",
    for_agents=True,
)
