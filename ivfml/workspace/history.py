"""Every file that was ever an export."""

from pathlib import Path, PurePosixPath

import yaml
from dulwich.object_store import iter_tree_contents
from dulwich.objects import Tree
from dulwich.repo import Repo

from ivfml.workspace.folder import DATA, EXPORTS
from ivfml.workspace.store import StoredFile


def stored_files(root: Path) -> list[tuple[str, StoredFile]]:
    """Each distinct content in the branch's history, with its clinic."""
    found = {}
    seen: set[object] = set()
    with Repo(root) as repo:
        store = repo.object_store
        for step in repo.get_walker():
            top = store[step.commit.tree]
            assert isinstance(top, Tree)
            clinics = store[top[EXPORTS.encode()][1]] if EXPORTS.encode() in top else Tree()
            assert isinstance(clinics, Tree)
            # A commit changes one clinic, as a rule, so the others' folders have been seen.
            for clinic in set(clinics.iteritems()) - seen:
                seen.add(clinic)
                for entry in iter_tree_contents(store, clinic.sha) if isinstance(store[clinic.sha], Tree) else ():
                    path = PurePosixPath(entry.path.decode())
                    if path.match(f"{DATA}/*.dvc"):
                        out = yaml.safe_load(store[entry.sha].as_raw_string())["outs"][0]
                        file = StoredFile(name=path.stem, md5=out["md5"], size=out["size"])
                        found[file.md5] = clinic.path.decode(), file
    return sorted(found.values(), key=lambda pair: (pair[0], pair[1].md5))
