# The tools come from .venv, so they have the versions that CI runs.
repos:
  - repo: local
    hooks:
      - id: lint
        name: ruff and import-linter
        entry: make lint
        language: system
        pass_filenames: false
      - id: types
        name: mypy
        entry: make types
        language: system
        types: [python]
        pass_filenames: false
