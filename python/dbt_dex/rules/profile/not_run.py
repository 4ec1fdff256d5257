"""In `dex_findings`: a part of the check was skipped, so its silence means nothing. Install the
Python layer. It is an error where a budget, a privilege or a failure was the cause.
"""

from dbt_dex.core.rules import Rule

NOT_RUN = Rule(__file__, "info")
