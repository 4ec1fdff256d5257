"""The rules of `profile`. They must work without Python, so their logic is in macros/."""
