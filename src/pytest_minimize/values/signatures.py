"""The parameters of a function, whatever its annotations name."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Mapping


def parameters_of(function: Callable[..., object]) -> Mapping[str, inspect.Parameter]:
    if sys.version_info >= (3, 14):  # a name in an annotation may be only for the type checker
        from annotationlib import Format

        return inspect.signature(function, annotation_format=Format.FORWARDREF).parameters
    return inspect.signature(function).parameters
