"""Time how long Chromium takes to open the report of a project, and of one ten times its size.

The projects are generated, built and checked on DuckDB. Chromium must be on PATH.
"""

import argparse
import os
import shutil
from pathlib import Path
from statistics import median
from time import perf_counter

from playwright.sync_api import Browser, sync_playwright

import harness


def report(folder: Path, models: int) -> Path:
    path = folder / "target" / "dex" / "dex_report.html"
    if not folder.exists():
        harness.write_models(folder, models)
        harness.run([harness.program("dbt"), "build"], cwd=folder)
    harness.run([harness.program("dbt-dex"), "docs"], cwd=folder)
    return path


def seconds_to_open(browser: Browser, path: Path) -> float:
    """From the request until the overview is painted, in a new tab."""
    page = browser.new_page()
    start = perf_counter()
    page.goto(path.as_uri())
    page.wait_for_selector("main h2")
    page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
    seconds = perf_counter() - start
    page.close()
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=200, help="the smaller size (default: 200)")
    parser.add_argument("--runs", type=int, default=7, help="openings of each (default: 7)")
    harness.add_cache_option(parser)
    args = parser.parse_args()

    with harness.workspace(args.cache) as (_, folder), sync_playwright() as playwright:
        paths = {n: report(folder / f"models_{n}", n) for n in (args.models, 10 * args.models)}
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), chromium_sandbox=os.geteuid() != 0
        )
        turns = [[seconds_to_open(browser, p) for p in paths.values()] for _ in range(args.runs)]
        times = list(map(median, zip(*turns, strict=True)))
        print("| models | file | time to open | ratio |\n| ---: | ---: | ---: | ---: |")
        for (models, path), seconds in zip(paths.items(), times, strict=True):
            size = path.stat().st_size / 2**20
            print(f"| {models:,} | {size:.1f} MiB | {seconds:.2f} s | {seconds / times[0]:.1f}x |")


if __name__ == "__main__":
    main()
