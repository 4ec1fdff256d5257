"""Two kinds of declaration join the same relations on different columns, so two tools will give
different numbers.

Fix: Correct one declaration, or waive this if both joins are meant.

Given:
    select customer_id, customer_id as payer_id from {{ ref('orders') }}
Bad:
    # my.yml
    models:
      - name: my_model
        columns:
          - name: customer_id
            data_tests: [{relationships: {arguments: {to: ref('customers'), field: customer_id}}}]
        constraints:
          - {type: foreign_key, columns: [payer_id],
             to: ref('customers'), to_columns: [customer_id]}
Good:
    # my.yml
    models:
      - name: my_model
        columns:
          - name: customer_id
            data_tests: [{relationships: {arguments: {to: ref('customers'), field: customer_id}}}]
        constraints:
          - {type: foreign_key, columns: [customer_id],
             to: ref('customers'), to_columns: [customer_id]}
"""

from collections import defaultdict
from itertools import combinations

from dbt_dex.core.rules import Rule
from dbt_dex.core.run import Run
from dbt_dex.measure.joins.edges import Candidate

JOIN_DISAGREEMENT = Rule(__file__, "warn", of_objects=True)


def report_disagreements(run: Run, declared: list[Candidate], nodes: dict[str, str]) -> None:
    """Two channels disagree when each joins a pair of relations in a way that the other lacks."""
    ways: dict[tuple[str, str], dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for candidate in declared:
        child, parent, pairs = candidate.edge.identity
        text = " and ".join(f"{a} = {b}" for a, b in sorted(pairs))
        ways[child, parent][candidate.source].add(text)
    for (child, parent), channels in ways.items():
        for (one, first), (other, second) in combinations(channels.items(), 2):
            if child in nodes and first - second and second - first:
                run.report(
                    JOIN_DISAGREEMENT,
                    nodes[child],
                    f"The {one} joins it to {parent} on {min(first - second)}, but the {other}"
                    f" on {min(second - first)}.",
                )
