"""Following the team's git repository. This alone runs the git program, which knows the user's keys and passwords."""

import os
import re
import subprocess
from pathlib import Path

from dulwich.repo import Repo

from ivfml.errors import WorkspaceError
from ivfml.workspace import changes, folder

PATIENCE_SECONDS = 300
# metrics.json is written afresh from the record by each retraining, so either side of a conflict will do.
ATTRIBUTES = f"/{folder.METRICS} merge=either\n"


def followed(root: Path) -> tuple[str, str] | None:
    """The remote and branch that this one tracks or, failing that, the branch of the same name at `origin`."""
    with Repo(root) as repo:
        config, names = repo.get_config(), repo.refs.follow(b"HEAD")[0]  # type: ignore[arg-type]
    tracking = dict(config.items((b"branch", names[-1].removeprefix(b"refs/heads/"))))
    remote = tracking.get(b"remote", b"origin")
    if len(names) == 1 or not config.has_section((b"remote", remote)):
        return None
    return remote.decode(), tracking.get(b"merge", names[-1]).decode()


def reach(root: Path) -> None:
    if branch := followed(root):
        _git(root, "ls-remote", "--exit-code", "--", *branch)


def pull(root: Path) -> None:
    """Merge what the team has pushed. Commits made here are kept, and a conflict changes nothing."""
    if not (branch := followed(root)):
        return
    changes.commit_settings(root)
    attributes = folder.state(root) / "gitattributes"
    with changes.writing(root):
        _git(root, "fetch", "--quiet", "--no-auto-gc", "--", *branch)
        attributes.write_text(ATTRIBUTES, encoding="utf-8")
        settings = [f"core.attributesFile={attributes}", "merge.either.driver=true", "gc.auto=0"]
        settings += ["user.name=ivfml", "user.email=ivfml@localhost", "commit.gpgSign=false"]
        options = [part for setting in settings for part in ("-c", setting)]
        unfinished = root / ".git" / "MERGE_HEAD"
        if unfinished.exists():
            raise WorkspaceError("A git merge is unfinished in the workspace. Commit it, or run `git merge --abort`.")
        try:
            _git(root, *options, "merge", "--quiet", "--ff", "--no-edit", "FETCH_HEAD")
        except WorkspaceError:
            if not unfinished.exists():
                raise
            _git(root, "merge", "--abort")
            raise WorkspaceError(
                f"Changes made in this workspace conflict with those at {branch[0]}. Run `git pull` here to settle it."
            ) from None


def push(root: Path) -> None:
    """Send the commits made here, if there are any. It never forces."""
    if branch := followed(root):
        try:
            _git(root, "merge-base", "--is-ancestor", "HEAD", "FETCH_HEAD")
        except WorkspaceError:
            _git(root, "push", "--quiet", "--", branch[0], f"HEAD:{branch[1]}")


def _git(root: Path, *arguments: str) -> None:
    try:
        subprocess.run(
            ["git", *arguments],
            cwd=root,
            env=os.environ | {"GIT_TERMINAL_PROMPT": "0"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
            check=True,
        )
    except FileNotFoundError:
        raise WorkspaceError("Following a git remote needs the git program. Install it.") from None
    except subprocess.TimeoutExpired:
        raise WorkspaceError(f"The git remote did not answer within {PATIENCE_SECONDS} seconds.") from None
    except subprocess.CalledProcessError as error:
        said = re.sub(r"(?<=://)[^/\s]*@", "", " ".join(error.stderr.split())) or "it lacks this branch"
        raise WorkspaceError(f"Git could not follow the remote: {said[:300]}") from None
