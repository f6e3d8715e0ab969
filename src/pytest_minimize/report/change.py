"""A reduced change in words, and as the lines of a diff."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from ..change.summary import Change, Hunk, Upgrade
from ..remarks import counted, listed, shortened

_LONGEST_SUBJECT = 60
_MOST_COMMITS = 3
_MOST_LINES, _MOST_PLACES = 60, 12
UNCONFIRMED = "it passed with that undone, but further runs have not confirmed it"
DOES_NOT_MEND = "the reproduction still fails with that undone, so it may show something else"


def heading(change: Change) -> Iterator[str]:
    if change.upgrades:
        others = change.differing_packages > len(change.upgrades)
        among = f", of {change.differing_packages:,} packages that differ" if others else ""
        yield f"passes {listed(list(map(_upgrade, change.upgrades)), 5)}{among}"
        if change.is_minimal and not change.hunks and all(e.old and e.new for e in change.upgrades):
            yield "no lines follow, since the cause is in compiled code"
    if change.hunks:
        since = "" if change.upgrades else f" since {change.since}"
        facts = [f"{change.undone:,} of {counted(change.edits, 'edit')}{since}"]
        facts += (
            f'{each.id} "{shortened(each.subject, _LONGEST_SUBJECT)}"'
            for each in change.commits[:_MOST_COMMITS]
        )
        if (more := len(change.commits) - _MOST_COMMITS) > 0:
            facts.append(counted(more, "more commit"))
        yield f"passes with this undone ({'; '.join(facts)}):"


def place(hunk: Hunk) -> str:
    if not hunk.removed and not hunk.added:
        return f"{hunk.file}, as a whole"
    return f"{hunk.file}:{hunk.line}" + (f", in {hunk.within}" if hunk.within else "")


def diff_lines(change: Change) -> Iterator[str]:
    for hunk in change.hunks:
        yield place(hunk)
        yield from (f"-{line.expandtabs(4)}" for line in hunk.removed)
        yield from (f"+{line.expandtabs(4)}" for line in hunk.added)


def short_lines(change: Change) -> list[str]:
    """Returns the diff, or just its places if it is long, since its start would say nothing."""
    if len(lines := list(diff_lines(change))) <= _MOST_LINES:
        return lines
    if len(change.hunks) <= _MOST_PLACES:
        return list(map(place, change.hunks))
    places = Counter(hunk.file for hunk in change.hunks)
    return [f"{file}, in {counted(count, 'place')}" for file, count in places.most_common()]


def remarks(change: Change) -> Iterator[str]:
    if change.calls:
        yield f"those lines use the new {listed(change.calls)}"
    if change.restores:
        yield f"the old lines also need {listed(change.restores, 5)}, which the patch brings back"


def doubts(change: Change) -> Iterator[str]:
    if tests := change.breaks:
        yield f"undoing it breaks {counted(len(tests), 'test')} that passed: {listed(tests)}"
    if not change.is_minimal:
        yield "fewer edits may be enough: the search was cut short; raise --minimize-budget"
    if not change.is_confirmed:
        yield UNCONFIRMED
    if change.mends_reproduction is False:
        yield DOES_NOT_MEND


def _upgrade(upgrade: Upgrade) -> str:
    name, old, new = upgrade.name, upgrade.old, upgrade.new
    if old is None:
        return f"without {name} {new}"
    return f"with {name} {old}" + (f" in place of {new}" if new else " installed")
