"""Rows that are invented at the sources, and carried down the DAG by the project's own SQL."""
