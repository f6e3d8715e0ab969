"""All that can be said about a failure: each kind of remark, with its words."""

from .notes import Caution, Clue, Detail, Doubt, Note
from .phrases import Phrase
from .reasons import Reason
from .remark import Remark, RemarkKind, Status
from .text import counted, listed, printable, shortened

__all__ = [
    "Caution",
    "Clue",
    "Detail",
    "Doubt",
    "Note",
    "Phrase",
    "Reason",
    "Remark",
    "RemarkKind",
    "Status",
    "counted",
    "listed",
    "printable",
    "shortened",
]
