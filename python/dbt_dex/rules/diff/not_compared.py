"""The change reaches the model, but its two sides could not be run, have no rows or vary from run
to run, so its numbers may differ. Info for a new model, which has no other side.

Fix: Remove the reason, or build both sides and compare them.
"""

from dbt_dex.core.rules import Rule

NOT_COMPARED = Rule(__file__, "warn")
