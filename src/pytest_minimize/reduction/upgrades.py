"""Which of the packages that the project pins have moved lately, and have a part in a test."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from ..paths import is_machinery
from ..remarks import Caution, Remark, listed
from ..runner.invocation import command_line
from ..runner.revisions import Revisions
from ..runner.scenario import Observation
from ..versions.distributions import Package, installed, is_source
from ..versions.releases import holds_pins, pinned_in

_RECENT = 10  # commits that count, whether or not they were tried


def moved_packages(revisions: Revisions, tried: Sequence[str]) -> dict[Package, str]:
    """Returns the last version that each was pinned to, before the one that is installed."""
    repository, moved = revisions.repository, dict[str, tuple[Package, str]]()
    parents = list(repository.parents_of_changes(lambda *_: True))
    reach = max([_RECENT, *(parents.index(each) + 1 for each in tried if each in parents)])
    changes = repository.parents_of_changes(lambda name, _: holds_pins(name))
    ends = (commit.id for commit in (repository.head(), repository.merge_base()) if commit)
    for commit in (next(ends), *(each for each in changes if each in parents[:reach]), *ends):
        differences = repository.differences(commit).items()
        blobs = {name: each.then for name, each in differences if each.then and holds_pins(name)}
        for name, file in repository.contents(blobs).items():
            old, now = pinned_in(file), pinned_in(repository.root / name)
            for package in installed(each for each in old if old[each] != now.get(each)):
                new = now.get(package.name, set()) - old[package.name]
                is_a_tool = any(is_machinery(module) for module in package.modules)
                if package.new and package.new.version in new and not is_a_tool:
                    moved.setdefault(package.name, (package, max(old[package.name])))
    return dict(moved.values())


def upgrades_that_ran(
    moved: Mapping[Package, str], control: Observation, rerun: Callable[..., Observation]
) -> list[Remark]:
    """Returns a warning that names them, if there are any.

    `rerun` notes the functions that the test enters in the given files.
    Compiled code cannot be seen to run, so for that an import is enough.
    """
    imported = {file.replace("\\", "/").rpartition("-packages/")[2] for file in control.modules}
    files = {package: imported & package.sides[1].keys() for package in moved}
    watched = tuple(name for names in files.values() for name in names)
    seen = rerun(watched) if watched else control
    ran = {file.replace("\\", "/").rpartition("-packages/")[2] for file, _ in seen.functions}
    used = [each for each in moved if files[each] & ran or not all(map(is_source, files[each]))]
    moves = [f"{each.name} ({moved[each]} -> {each.new and each.new.version})" for each in used]
    option = "--minimize-against=" + ",".join(f"{each.name}=={moved[each]}" for each in used)
    return [Caution.UPGRADED(moves=listed(moves, 5), option=command_line([option]))] if used else []
