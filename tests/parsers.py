"""The real Mermaid and DBML parsers, for tests marked `node`. Each call is one Node process."""

import json
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

NODE = Path(__file__).parent / "node"


def assert_mermaid(*texts):
    _read("mermaid", texts)


def assert_dbml(*texts):
    _read("dbml", texts)


def drawings(*texts):
    """Each Mermaid text as the root element of the SVG that Mermaid renders from it."""
    return [ElementTree.fromstring(svg) for svg in _read("drawing", texts)]


def _read(reader, texts):
    assert shutil.which("node") and (NODE / "node_modules").is_dir(), (
        "This test needs Node.js 20 or later, and the parsers that `make parsers` installs."
    )
    process = subprocess.run(
        ["node", NODE / "validate.js", reader],
        input=json.dumps(texts),
        capture_output=True,
        encoding="utf-8",
        timeout=300,
    )
    assert process.stdout, process.stderr
    results = json.loads(process.stdout)
    for text, result in zip(texts, results, strict=True):
        assert "error" not in result, f"{result['error']}\n\n{text}"
    return [result["value"] for result in results]
