"""Give a baseline's checkout the packages that it had."""

import os
from dataclasses import dataclass
from pathlib import Path

from dbt_dex.core.workspace import Workspace
from dbt_dex.project.folders import DECLARING, LOCK, lenient_yaml, package_entries


@dataclass(frozen=True)
class Packages:
    """The packages of the project, and of its earlier checkout in `old`."""

    workspace: Workspace
    old: Path
    mirror: Path
    """Stands for the root of the file system: the checkout is at its own path below it."""

    def link(self) -> bool:
        """Reuse what is installed where it is the same. If not, the baseline needs `dbt deps`."""
        root = self.workspace.root.resolve()
        # A lock file that git ignores says nothing about the baseline.
        files = (*DECLARING, LOCK) if (self.old / LOCK).exists() else DECLARING
        installed = self._install_path(root)
        if not package_entries(self.old, DECLARING):
            return True
        if (
            package_entries(self.old, files) != package_entries(root, files)
            or not installed.is_dir()
        ):
            self._link_local(root)
            return False
        links = self._install_path(self.old)
        links.mkdir(parents=True, exist_ok=True)
        for package in installed.iterdir():
            real, link = package.resolve(), links / package.name
            then = mirrored(real, self.mirror)  # a local package in this repository, as it was
            if not link.exists():
                link.symlink_to(then if (then / "dbt_project.yml").exists() else real)
        return True

    def _link_local(self, root: Path) -> None:
        """A local package that the commit does not hold, such as `../x`, is read where it is."""
        for entry in [
            *package_entries(self.old, (*DECLARING, LOCK)),
            *package_entries(root, (LOCK,)),
        ]:
            if not isinstance(entry, dict) or "local" not in entry:
                continue
            real = Path(os.path.normpath(root / self.workspace.render(str(entry["local"]))))
            link = mirrored(real, self.mirror)
            if link.is_dir() and not link.is_symlink() and not any(link.iterdir()):
                link.rmdir()  # a submodule
            if real.is_dir() and not os.path.lexists(link):
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(real)

    def _install_path(self, root: Path) -> Path:
        given = (
            lenient_yaml(root / "dbt_project.yml").get("packages-install-path") or "dbt_packages"
        )
        return root / self.workspace.render(str(given))


def mirrored(path: Path, mirror: Path) -> Path:
    return mirror / path.relative_to(path.anchor)
