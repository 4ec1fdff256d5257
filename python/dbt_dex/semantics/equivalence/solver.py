"""Ask z3 whether a condition follows from others, within a budget that does not depend on time."""

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Literal

from dbt_dex.semantics.equivalence.calendar import calendar_facts
from dbt_dex.semantics.equivalence.inputs import Inputs
from dbt_dex.semantics.equivalence.smt import Script
from dbt_dex.semantics.equivalence.syntax import Obstacle
from dbt_dex.semantics.equivalence.values import Value, holds, negated

if TYPE_CHECKING:
    import z3

Answer = Literal["follows", "does not follow", "unknown"]
_STEPS_A_QUESTION = 60_000
_STEPS_TO_ASK = 4_000
_STEPS_A_VALUE = 60
"""What it costs to put a question, in z3's own unit of work."""
_OPENINGS = 30
_BACKSTOP_MILLISECONDS = 5_000
"""For the few parts of z3 that count no steps."""


class OutOfBudget(Obstacle):
    """The work that one proof may take is used up."""

    def __init__(self) -> None:
        super().__init__("the edit is too large to decide within the limit on work")


class Solver:
    """One proof's solver. It shares nothing with any other, so each thread may have one."""

    def __init__(self, inputs: Inputs) -> None:
        self._inputs, self._counted = inputs, 0
        self.budget = 0
        self.allowed: Collection[str] | None = None
        """The tests that may be assumed, if not all."""
        self.used: set[str] = set()

    @cached_property
    def _context(self) -> "z3.Context":
        import z3

        return z3.Context()

    def spend(self, steps: int) -> None:
        self.budget -= steps
        if self.budget < 0:
            raise OutOfBudget

    def ask(self, given: Sequence[Value], goal: Value, looks_inside: bool = False) -> Answer:
        """With `looks_inside`, it is told what each EXISTS means, from the end of `given` back."""
        import z3

        script = Script(_OPENINGS if looks_inside else 0)
        for each in [negated(holds(goal)), *reversed(given)]:
            script.require(each)
        for each in calendar_facts(v for v in script.encoded if script.is_ground(v)):
            script.require(each)
        switches = self._add_axioms(script)
        self.spend(_STEPS_TO_ASK + _STEPS_A_VALUE * len(script.encoded))
        solver = z3.SimpleSolver(ctx=self._context)
        solver.set(rlimit=_STEPS_A_QUESTION, timeout=_BACKSTOP_MILLISECONDS)
        try:
            solver.from_string(script.text())
            result = solver.check(*(z3.Bool(name, self._context) for name in switches))
            counted = solver.statistics().get_key_value("rlimit count")
        except z3.Z3Exception:
            raise Obstacle("the solver could not take the question") from None
        self.budget, self._counted = self.budget - (counted - self._counted), counted
        if result == z3.unsat:
            self.used.update(*(switches[each.decl().name()] for each in solver.unsat_core()))
            return "follows"
        return "does not follow" if result == z3.sat and script.is_whole else "unknown"

    def _add_axioms(self, script: Script) -> dict[str, frozenset[str]]:
        """Gives the tests behind each switch."""
        columns = (each for each in script.encoded if each.op == "column")
        read = {(each.args[0].type.name, str(each.detail)) for each in columns}
        slots = sorted({each.type.name for each in script.encoded if each.type.kind == "row"})
        switches = {}
        for axiom in (each for slot in slots for each in self._inputs.axioms(slot)):
            is_allowed = self.allowed is None or axiom.tests.issubset(self.allowed)
            if is_allowed and axiom.columns <= read:
                switch, script.openings = script.switch(str(sorted(axiom.tests))), 2
                switches[switch] = axiom.tests
                script.require(axiom.condition, switch)
        return switches
