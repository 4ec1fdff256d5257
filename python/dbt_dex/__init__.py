"""dbt-dex. dbt imports this module in every command, so it imports nothing until it is asked."""


def __getattr__(name: str) -> object:
    if name == "plugins":  # dbt looks for this list
        from dbt_dex.plugin import Dex

        return [Dex]
    if name == "__version__":
        from dbt_dex.core.version import __version__

        return __version__
    raise AttributeError(name)
