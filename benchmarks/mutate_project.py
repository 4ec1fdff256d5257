"""Time mutation testing of a whole project, beside its `dbt build`.

The project must be built, and must hold its profiles.yml.
With `--peer-bin`, exmergo-dex-core mutates one model, for the time that it takes a mutant.
"""

import argparse
import json
import shutil
from pathlib import Path

import harness


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", type=Path)
    parser.add_argument("--peer-bin", type=Path, metavar="DIR", help="the folder that holds `dex`")
    parser.add_argument("--peer-model", help="the model that the peer mutates")
    args = parser.parse_args()
    if bool(args.peer_bin) != bool(args.peer_model):
        parser.error("--peer-bin and --peer-model go together")

    def timed(*command: str | Path) -> harness.Run:
        return harness.run(list(command), cwd=args.project)

    timed(harness.program("dbt"), "parse")
    build = timed(harness.program("dbt"), "build", "--exclude-resource-type", "seed").seconds
    print(f"| `dbt build` | {build:.1f} s | 1x | |", flush=True)
    shutil.rmtree(args.project / ".dex", ignore_errors=True)
    for turn in ("mutate", "mutate, again"):
        run = timed(harness.program("dbt-dex"), "mutate", "--format", "json")
        data = json.loads(run.stdout)["data"]
        each = run.seconds / (sum(data["counts"].values()) + data["equivalent"])
        ratio = run.seconds / build
        print(f"| {turn} | {run.seconds:.1f} s | {ratio:.1f}x | {each:.3f} s |", flush=True)
    if args.peer_bin:
        run = timed(args.peer_bin / "dex", "transform", "test", "--mutate", args.peer_model)
        each = run.seconds / len(json.loads(run.stdout)["data"]["mutants"])
        print(f"| the peer | {run.seconds:.1f} s | | {each:.3f} s |")


if __name__ == "__main__":
    main()
