"""The version of the Python layer. The dbt package must have the same."""

__version__ = "0.2.0"
