"""Breaking. A fixture names a column that is gone, or an input has no fixture. Update the test."""

from dbt_dex.core.rules import Rule

BROKEN_UNIT_TEST = Rule(__file__, "error")
