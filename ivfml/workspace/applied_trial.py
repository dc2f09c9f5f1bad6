"""What `dvc exp apply` takes back. It checks out all of a trial's files, as they were when the trial was run."""

from pathlib import Path

from dulwich.objectspec import parse_commit
from dulwich.refs import Ref
from dulwich.repo import Repo

from ivfml.errors import WorkspaceError
from ivfml.workspace import git
from ivfml.workspace.folder import EXPORTS, METRICS

_APPLIED = Ref(b"refs/exps/exec/EXEC_APPLY")
"""DVC leaves this at the trial that it last applied."""
_APPLIED_TO = Ref(b"refs/exps/apply/ORIG_HEAD")
"""And this at the commit that was checked out then."""


def outdated(root: Path) -> list[str]:
    """The files that went back though the trial did not change them, such as the pointers to a later export."""
    paths = [path for path, tried in _gone_back(root).items() if not tried]
    return [*paths, *(path.removesuffix(".dvc") for path in paths if path.endswith(".dvc"))]


def settle(root: Path) -> None:
    """Refuse settings that would silently undo later ones, such as `share: false`."""
    if both := " ".join(_gone_back(root)):
        raise WorkspaceError(
            f"{both} has changed since the trial was run, and `dvc exp apply` undid that: see `git diff HEAD {both}`. "
            f"Write back what should stay or, to keep it as it is, run `git commit {both}`."
        )
    if before := _committed_over(root):
        raise WorkspaceError(
            "`dvc exp apply` brought back earlier exports, and they were committed. To get the later ones again, run "
            f"`git restore --source {before} --staged --worktree {EXPORTS}`, `git commit` and `dvc checkout`."
        )
    with Repo(root) as repo:
        if _APPLIED in repo.refs:
            del repo.refs[_APPLIED]


def _committed_over(root: Path) -> str:
    """The commit that had later exports, if the trial's have been committed in their place. Otherwise empty."""
    with Repo(root) as repo:
        if _APPLIED not in repo.refs or _APPLIED_TO not in repo.refs:
            return ""
        trial, before = (parse_commit(repo, each).id.decode() for each in (_APPLIED, _APPLIED_TO))
    tried, had, now = (git.read(root, each, [f"{EXPORTS}/"])[1] for each in (trial, before, "HEAD"))
    return before[:8] if any(had[path] != now.get(path) == tried.get(path) for path in had) else ""


def _gone_back(root: Path) -> dict[str, bool]:
    """The files that were committed since the trial and are now as it had them, and whether it changed them too."""
    with Repo(root) as repo:
        if _APPLIED not in repo.refs:
            return {}
        trial = parse_commit(repo, _APPLIED)
    before, tried, now = (git.read(root, each.decode(), [""])[1] for each in (trial.parents[0], trial.id, b"HEAD"))
    later = [path for path in {*before, *now} if before.get(path) != now.get(path) != tried.get(path)]
    return {
        path: path != METRICS and content != before.get(path)
        for path, content in git.on_disk(root, sorted(later)).items()
        if content == tried.get(path)
    }
