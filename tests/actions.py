"""Runs a workflow's steps with bash, as GitHub Actions does, against a stand-in for `gh`.

Run as a program, this file is that stand-in. It keeps one pull request in the file `$GITHUB`.
"""

import argparse
import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

import yaml

BOT = "github-actions[bot]"
TOKEN = r"'[^']*'|[\w.-]+(?:\(\))?|&&|\|\||[!=]=|!"


def evaluate(expression, context):
    def python(token):
        if token.startswith("'") or token in ("==", "!="):
            return token
        return {"&&": "and", "||": "or", "!": "not"}.get(token) or repr(context.get(token, ""))

    return eval(" ".join(map(python, re.findall(TOKEN, expression))))


def expand(text, context):
    expression = r"\$\{\{((?:'[^']*'|[^'}])*)\}\}"
    return re.sub(expression, lambda found: str(evaluate(found[1], context)), str(text))


def holds(condition, context):
    return evaluate(condition.removeprefix("${{").removesuffix("}}"), context)


@dataclass
class Job:
    """One run, in a folder of its own, of the job whose condition holds."""

    folder: Path
    origin: Path
    context: dict
    programs: dict
    """Shell scripts that stand in for the programs of these names."""
    log: str = ""
    failed: list = field(default_factory=list)

    def run(self, workflow, github, stop_at=None):
        whole = yaml.safe_load(workflow)
        [(self.name, job)] = [
            (n, j) for n, j in whole["jobs"].items() if holds(j["if"], self.context)
        ]
        self.workspace, temporary, stubs = (self.folder / name for name in ("work", "temp", "bin"))
        for each in (self.workspace, temporary, stubs):
            each.mkdir(parents=True)
        programs = {"gh": f'exec "{sys.executable}" "{__file__}" "$@"', **self.programs}
        for name, script in programs.items():
            (stubs / name).write_text(f"#!/bin/sh\n{script}\n")
            (stubs / name).chmod(0o755)
        self.context |= {"github.workspace": str(self.workspace), "github.token": "token"}
        self.environment = {
            "PATH": f"{stubs}:{Path(sys.executable).parent}:{os.environ['PATH']}",
            "PYTHONPATH": os.environ.get("PYTHONPATH", ""),
            "HOME": str(self.folder),
            "GITHUB": str(github),
            "GITHUB_ENV": str(temporary / "env"),
            "GITHUB_STEP_SUMMARY": str(temporary / "summary"),
            "GITHUB_REPOSITORY": self.context["github.repository"],
            "GITHUB_SERVER_URL": "https://github.example",
            "GITHUB_RUN_ID": "9",
            "RUNNER_TEMP": str(temporary),
            **self._expanded(whole["env"] | job.get("env", {})),
        }
        for step in job["steps"]:
            if stop_at and step.get("name") == stop_at:
                break
            self.context["job.status"] = "failure" if self.failed else "success"
            is_due = holds(step["if"], self.context) if "if" in step else not self.failed
            outcome = self._step(whole["defaults"]["run"] | step) if is_due else "skipped"
            self.context[f"steps.{step.get('id')}.outcome"] = outcome
            if outcome == "failure" and not step.get("continue-on-error"):
                self.failed.append(step["name"])
        return self

    @property
    def summary(self):
        return Path(self.environment["GITHUB_STEP_SUMMARY"]).read_text()

    def _expanded(self, variables):
        return {name: expand(value, self.context) for name, value in variables.items()}

    def _step(self, step):
        folder, script = expand(step["working-directory"], self.context), step.get("run", "")
        if step.get("uses", "").startswith("actions/checkout"):
            depth, commit = step["with"]["fetch-depth"], self.context["github.sha"]
            fetch = f"git fetch -q --depth={depth} '{self.origin.as_uri()}' {commit}"
            folder, script = ".", f"git init -q; {fetch}; git checkout -q FETCH_HEAD"
        assert step["shell"] == "bash" and "${{" not in script
        exported = Path(self.environment["GITHUB_ENV"])
        exported.write_text("")
        done = subprocess.run(
            ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", script],
            cwd=self.workspace / folder,
            env=self.environment | self._expanded(step.get("env", {})),
            capture_output=True,
            text=True,
        )
        self.log += done.stdout + done.stderr
        entry = r"(?ms)^(\w+)(?:=([^\n]*)|<<(\S+)\n(.*?)\n\3)$"
        for name, line, _, lines in re.findall(entry, exported.read_text()):
            self.environment[name] = line or lines
        return "failure" if done.returncode else "success"


def gh():
    """`gh api` for a pull request and its comments, two to a page."""
    parser = argparse.ArgumentParser()
    parser.add_argument("command", choices=["api"])
    parser.add_argument("path")
    for flag in ("--jq", "--method", "--field"):
        parser.add_argument(flag)
    for flag in ("--paginate", "--silent"):
        parser.add_argument(flag, action="store_true")
    given, stored = parser.parse_args(), Path(os.environ["GITHUB"])
    assert os.environ["GH_TOKEN"]
    pull = json.loads(stored.read_text())
    comments, pages = pull["comments"], []
    body = given.field and Path(given.field.removeprefix("body=@")).read_text()
    match [given.method or "GET", *given.path.split("/")]:
        case ["GET", "repos", "our", "shop", "pulls", "7"]:
            pages = [pull]
        case ["GET", "repos", "our", "shop", "issues", "7", "comments"]:
            pages = [comments[start : start + 2] for start in range(0, len(comments), 2)]
        case ["POST", "repos", "our", "shop", "issues", "7", "comments"]:
            comments.append({"id": len(comments), "user": {"login": BOT}, "body": body})
        case ["PATCH", "repos", "our", "shop", "issues", "comments", number]:
            comments[int(number)]["body"] = body
        case _:
            sys.exit("gh: Not Found (HTTP 404)")
    stored.write_text(json.dumps(pull))
    for page in pages if given.paginate else pages[:1]:
        subprocess.run(["jq", "-r", given.jq], input=json.dumps(page), text=True, check=True)


if __name__ == "__main__":
    gh()
