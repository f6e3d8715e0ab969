"""Starting pytest in the copies of the checkout, and what the tests may do there."""

from __future__ import annotations

from dataclasses import replace

from ..guard.audit import Verb
from ..guard.rules import OWN_PROCESS, Effect, Footprint, for_other_code
from .checkout import Checkout
from .launchers import Launchers
from .new_pytests import NewPytests
from .process import Check
from .spawn import Session
from .template import Template


class Copies:
    """Older code is held to what today's does there, and a mix of the two to what both do."""

    def __init__(self, launchers: Launchers, *, is_guarded: bool) -> None:
        self.footprint = Footprint()  # of the failing tests, on today's code and on older code
        self.may_share_a_database = False  # with the real checkout
        self._session = Footprint(patterns={Effect(verb, ".*") for verb in OWN_PROCESS})
        self._today: Checkout | None = None
        self._has_left_its_mark = False
        self._launchers, self._is_guarded = launchers, is_guarded

    def launcher(self, checkout: Checkout, *, collects_once: bool = False) -> NewPytests:
        return NewPytests(
            checkout.invocation,
            self._launchers.standby,
            lambda check: self.template(checkout, check),
            lambda: self.session(checkout),
            checkout.files,
            collects_once=collects_once,
        )

    def enter(self, checkout: Checkout) -> None:
        """Lays the checkout out, for a process that is about to start there."""
        checkout.lay_out()
        if checkout.is_today:
            self._today = checkout
        self._has_left_its_mark = not checkout.is_today

    @property
    def left_by_other_code(self) -> Checkout | None:
        """Today's copy, if other code was the last to use a database or a server of both."""
        connects = any(effect.verb is Verb.CONNECT for effect in self.footprint.effects)
        is_shared = self.may_share_a_database or connects
        return self._today if is_shared and self._has_left_its_mark else None

    def template(self, checkout: Checkout, check: Check) -> Template | None:
        if not checkout.surroundings.is_apart:
            return None
        return self._launchers.template_for(checkout.invocation, checkout.files, check)

    def allowed(self, checkout: Checkout, *, is_edited: bool) -> Footprint | None:
        """Returns what the tests may do there, or None for anything, as in the real run."""
        if not self._is_guarded or (checkout.is_today and not is_edited):
            return None
        is_held = is_edited or checkout.is_mix
        footprint = self.footprint if is_held else for_other_code(self.footprint)
        return replace(footprint, holds_input=not is_edited)

    def session(self, checkout: Checkout) -> Session:
        """Returns the rules for what pytest does there outside the tests, as it imports them."""
        if checkout.is_today or not self._is_guarded:
            return Session(self._session, None)
        if checkout.is_mix:
            return Session(None, replace(self._session, holds_input=True))
        return Session(self._session, replace(for_other_code(self._session), holds_input=True))
