"""dbt-dex. dbt imports this module in every command, so it imports nothing itself."""

__version__ = "0.2.0"


def __getattr__(name: str) -> object:
    if name == "plugins":  # dbt looks for this list
        from dbt_dex.plugin import Dex

        return [Dex]
    raise AttributeError(name)
