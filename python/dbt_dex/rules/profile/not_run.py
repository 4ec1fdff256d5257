"""In `dex_findings`: a part of the check was skipped, so its silence means nothing. Info where the
Python layer is missing, and an error where a budget, a privilege or a failure was the cause.

Fix: Install the Python layer, or remove the cause that the message names.

Bad:
    # dbt_project.yml
    vars: {dex: {models: true, budget: 1}}
Good:
    # dbt_project.yml
    vars: {dex: {models: true}}
"""

from dbt_dex.core.rules import Rule

NOT_RUN = Rule(__file__, "info")
