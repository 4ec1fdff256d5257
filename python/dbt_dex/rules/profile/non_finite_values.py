"""A float column holds NaN or an infinity, which spoils any sum or average. Turn them into nulls
where they enter.
"""

from dbt_dex.core.rules import Rule

NON_FINITE_VALUES = Rule(__file__, "warn", of_objects=True, skews=True)
