"""No test fails when this defect is planted, so the real one would ship too. It is info when
today's rows cannot show it.

Fix: Add the kind of test that the finding names, or have `suggest_tests` write it.

Bad:
    select distinct customer_id from {{ ref('orders') }}

Good:
    select distinct customer_id from {{ ref('orders') }}

    # my.yml
    models:
      - name: my_model
        columns: [{name: customer_id, data_tests: [unique]}]
"""

from dbt_dex.core.rules import Rule
from dbt_dex.core.run import Run
from dbt_dex.mutation.records import MutantRecord, changed_rows

SURVIVING_MUTANT = Rule(__file__, "warn")


def report_survivor(run: Run, node_id: str, mutant: MutantRecord) -> None:
    line = f" (line {mutant['line']})" if mutant["line"] else ""
    text, fix = f"No test fails when {mutant['description']}{line}.", f"Add {mutant['caught_by']}."
    if hidden := mutant["equivalence"] == "same_on_this_data":
        fix = "Today's rows cannot show it, so add a unit test with a fixture that does."
    elif found := mutant["comparison"]:
        text += f" It changes {changed_rows(found):,} of today's rows."
    if test := mutant.get("suggested_data_test") or mutant.get("suggested_test"):
        fix = f"Check and keep the suggested test {test}."
    elif reason := mutant.get("not_killed_because"):
        text += f" No test is suggested: {reason}."
    if mutant["warned_by"]:
        text += f" Only a warning comes, from {mutant['warned_by'][0].split('.')[2]}."
    if mutant["killed_downstream_by"]:
        text += " A test downstream does fail."
    finding = run.report(SURVIVING_MUTANT, node_id, text, fix, severity="info" if hidden else None)
    finding["line"], finding["subject"] = mutant["line"], mutant["id"]
