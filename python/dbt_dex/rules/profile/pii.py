"""The column probably holds personal data, and is not [tagged](settings.md#declared-pii). Info
while it holds no value. Tag, drop or hash it, or waive the flag.
"""

from dbt_dex.core.rules import Rule

PII = Rule(__file__, "warn", of_objects=True)
