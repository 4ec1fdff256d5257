"""A sum takes one amount in several times: it adds up a running total, or a measure that a join in
a model upstream has repeated. A warning where the repeated rows were looked up, since they may be
prices that are meant to count each time.

Fix: Add it up at its own grain, before the join.
"""

from dbt_dex.core.rules import Rule

SUMMED_TWICE = Rule(__file__, "error", skews=True)
