"""`docs`: the stored results in dbt's docs site, and as one HTML report."""

from dbt_dex.core.command import BUDGET, EXCLUDE, SELECT, Command, Option
from dbt_dex.core.kinds import TEXT

SITE = Option("site", TEXT, None, "The folder to write the site to.")
BLOCKS = Option("blocks", TEXT, None, "Also write the text as docs blocks to this Markdown file.")
_HELP = "Put the findings into dbt's docs site, and write the HTML report."
DOCS_COMMAND = Command("docs", _HELP, [SELECT, EXCLUDE, SITE, BLOCKS, BUDGET])
