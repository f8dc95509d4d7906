"""The steps that one variant goes through at one case: before it is timed, on other values, and after it is timed."""

import threading
import time
from collections.abc import Generator
from statistics import median
from typing import TypeVar

import numpy as np

from ...experiment import Inputs
from ...model import units
from .. import drawing, failures
from ..answers import Answer
from ..workload import Facts, Workload, WrongResult
from . import judging, reuse, trials
from .judging import Expected, Judgement, Rules, judge, resembles
from .references import IN_OTHER_BUFFERS, About, FirstVariant, Formula, Reference
from .staging import Script, Staged, stage
from .values import Grade

_Found = TypeVar("_Found")
Steps = Generator[str, None, _Found]
"""It yields the name of a trial whenever it needs the reference to be studied there, which another worker may do."""

_OLD_ANSWER = (
    "It gave an old answer after its inputs had changed in their buffers, so it keeps an answer or skips calls."
)
_LATER = "Its first call was right, and a later one was not."
_ROUNDS_SECONDS, _MOST_ROUNDS = 0.012, 32
# On values that it was not written for, right code may round far worse. A missing step is further off than this.
_PLAINLY_OFF = 0.05
_SETTLING_SECONDS = 0.02
# An experiment's result may be gigabytes, so only this much is kept to hold its last call against.
_KEPT_VALUES = 2**14
# A longer call has done some work, so it is spared the search for skipped calls and reused answers.
_SUSPECT_SECONDS = 0.03


def _least_admitting(figure: float) -> float:
    """Rounded up to two digits, with a little room for code that rounds differently from call to call."""
    step = 10.0 ** np.floor(np.log10(figure * 1.01) - 1)
    return float(f"{np.ceil(figure * 1.01 / step) * step:.2g}")


class Checker:
    def __init__(self, workload: Workload) -> None:
        self._workload, self._adapter = workload, workload.adapter
        self.reference: Reference = FirstVariant(workload) if workload.own_code else Formula(workload)
        self._checked: dict[str, Answer] = {}
        """Each variant's first answer, once it has passed."""

    def _rules(self, variant: str, about: About, facts: Facts) -> Rules:
        mode, tolerance, is_exact = self._workload.check_of(variant)
        return Rules(about.precision, tolerance, mode, is_exact, facts.get("unchecked", {}))

    def _judged(self, answer: Answer, trial: str, rules: Rules, good_enough: Grade = Grade.OK) -> Steps[Judgement]:
        expected = self.reference.expected(trial)
        assert expected
        judged = judge(answer, expected, rules)
        if judged.grade > good_enough and not judged.is_final and not expected.is_studied:
            yield trial
            judged = judge(answer, self.reference.expected(trial) or expected, rules)
        return judged

    def _wrong(self, judged: Judgement, trial: str, opening: str = "", remedy: str = "") -> WrongResult:
        about, expected = self.reference.about(), self.reference.expected(trial)
        assert about
        name = f"{about.name}, also run in float64" if expected and expected.exact else about.name
        return WrongResult(
            " ".join(filter(None, [opening, judged.problem, f"The reference is {name}.", remedy])), judged.error
        )

    def _approximate(self, judged: Judgement) -> Facts:
        if judged.grade == Grade.OK:
            return {}
        least = _least_admitting(judged.figure)
        remedy = f"If that is good enough, give this variant tolerance = {units.error(least)}."
        return {"approximate": f"{judged.problem} {remedy}", "least_tolerance": least}

    def _other_weights(self, staged: Staged, about: About) -> str:
        shapes = {key.rpartition(" ")[0] for key in about.weights}
        if any(key.rpartition(" ")[0] in shapes for key in staged.weight_keys() - about.weights):
            return "Its weights differ from the reference's. Give it the same ones, as load_state_dict does."
        return ""

    def _play(self, variant: str, trial: str, needs: Facts, script: Script) -> Answer:
        values = self.reference.values(trial)
        return stage(self._workload, variant, trial, values, needs, script.remembers).play(script)

    def _require_finished(self, staged: Staged, answer: Answer) -> None:
        """Two threads are the harness's own. Another may still be writing the result."""
        if threading.active_count() > 2:
            time.sleep(_SETTLING_SECONDS)
            if not resembles(self._workload.read(staged.called, staged.values), answer):
                raise WrongResult("Its result changed after the call had returned. Wait for its thread in the code.")

    def _second_draw(
        self, variant: str, about: About, needs: Facts, rules: Rules, grade: Grade
    ) -> Steps[tuple[Judgement, Facts]]:
        """Set up on the second draw, called on the first in the same buffers, and called on the second.

        Whatever a setup derives from the inputs is stale in the first of these calls, and right in the second. Only an
        answer that was kept from one call to the next is wrong in the second.
        """
        workload, values = self._workload, self.reference.values(trials.SECOND)
        other, facts = None, Facts()
        if about.script.evolves:
            answer = self._play(variant, trials.SECOND, needs, about.script)
        else:
            staged = stage(workload, variant, trials.SECOND, values, needs)
            if staged.built.compiles_values:  # That takes a call, and is part of its setup.
                staged.call()
                staged = stage(workload, variant, trials.SECOND, values, needs)
            if staged.can_be_written():
                other = staged.answer_on(trials.stand_in(values, workload.originals, workload.job.dtype))
                if not staged.can_be_written():
                    staged, other = stage(workload, variant, trials.SECOND, values, needs), None
            answer = staged.answer()
            self._require_finished(staged, answer)
            facts["follows_inputs"] = other is not None and not resembles(other, answer)
            if workload.setup_seconds[variant] and self._rests_on_its_setup(variant, about, other, rules):
                facts["setup_s"] = workload.setup_seconds[variant][-1]
            elif variant == about.name and isinstance(self.reference, FirstVariant):
                self.reference.exchange.put(IN_OTHER_BUFFERS, other)
        judged = yield from self._judged(answer, trials.SECOND, rules._replace(with_state=about.script.evolves), grade)
        if judged.grade == Grade.WRONG:
            if other is not None and resembles(answer, other):
                raise WrongResult(_OLD_ANSWER)
            raise self._wrong(
                judged, trials.SECOND, "It was right on the first draw of the inputs, and not on a second."
            )
        return judged, facts

    def _rests_on_its_setup(self, variant: str, about: About, other: Answer | None, rules: Rules) -> bool:
        """If not, the first draw's values gave the first draw's answer, or with other weights the reference's."""
        assert isinstance(self.reference, FirstVariant)
        theirs = None if variant == about.name else self.reference.exchange.get(IN_OTHER_BUFFERS)
        known = (Expected(each.first_result()) for each in (self._checked[variant], theirs) if each)
        return other is None or all(judge(other, each, rules).grade == Grade.WRONG for each in known)

    def check(self, variant: str, staged: Staged, is_reference: bool, is_thorough: bool) -> Steps[Facts]:
        """After its first call. Raises WrongResult."""
        workload, needs = self._workload, staged.needs
        if workload.check_of(variant)[0] == "off":
            return {"check": "off"}
        first = workload.read(staged.called, staged.values)
        facts: Facts = {"output_bytes": sum(part.nbytes for part in first.results[0].values())}
        if is_reference and isinstance(self.reference, FirstVariant):
            rules = self._rules(variant, About(variant, {workload.job.dtype}), facts)
            facts |= self.reference.record(variant, first, staged, rules)
        if not (about := self.reference.about()):
            return facts
        drawn, rules, judged = about.inputs, self._rules(variant, about, facts), Judgement(Grade.OK, figure=0)
        if not is_reference:
            if drawn is not None and not drawing.alike(
                drawing.some_values(workload.originals), drawn, workload.job.dtype
            ):
                raise RuntimeError("The inputs came out differently in two workers. Draw them from rng.")
            answer = first if about.script == Script() else self._play(variant, trials.FIRST, needs, about.script)
            judged = yield from self._judged(answer, trials.FIRST, rules)
            expected = self.reference.expected(trials.FIRST)
            assert expected
            if judged.grade == Grade.WRONG:
                remedy = judging.remedy(answer, expected, rules) if workload.own_code else ""
                weights = "" if about.script.has_state else self._other_weights(staged, about)
                raise self._wrong(judged, trials.FIRST, remedy=weights or remedy)
            facts |= self._passed(judged, expected, rules)
        self._checked[variant] = first if workload.own_code else first.thinned(_KEPT_VALUES)
        is_due = is_thorough and not facts.get("follows_inputs")  # The reference may have shown that already.
        if is_due and isinstance(self.reference, FirstVariant) and self.reference.exchange.has(trials.SECOND):
            rules = self._rules(variant, about, facts)
            second, found = yield from self._second_draw(variant, about, needs, rules, judged.grade)
            facts |= found | {"unchecked": {**second.unchecked, **judged.unchecked}}
            judged = max(judged, second, key=lambda each: (each.grade, each.figure))
        return facts | self._approximate(judged)

    def _passed(self, judged: Judgement, expected: Expected, rules: Rules) -> Facts:
        notes, properties = self._adapter.notes, expected.native.properties()
        notes += [f"Checked: {each}." for each in properties]
        if rules.mode == "any-order" and not self._workload.own_code:
            notes.append("Checked: the values, in any order.")
        if judged.unmatched:
            notes.append(f"It holds {judged.unmatched[0]} in another form, so that gradient was not compared.")
        against = "float64" if expected.exact or not self._workload.own_code else "reference"
        return {
            "check": "properties" if properties or rules.mode == "shape" else "passed",
            "order_kept": judged.order_kept,
            "error": judged.error,
            "error_against": None if judged.error is None else against,
            "unchecked": dict(judged.unchecked),
        }

    def _ignores_an_end(self, variant: str, spiked: Answer, trial: str, rules: Rules, error: float) -> bool:
        """A dropped tail is a small error in a long sum, like that of a lower precision. But that reads every value."""
        before, after, checked = *map(self.reference.expected, (trials.FIRST, trial)), self._checked.get(variant)
        if not (before and after and checked and rules.mode == "values"):
            return False
        share = 20 * rules.precision.tolerance + 10 * error
        return judging.stays_behind((checked, spiked), (before.native, after.native), share, rules.skipped)

    def probe(self, variant: str, facts: Facts, error: float | None) -> Steps[Facts]:
        """On values that the user did not ask for. An experiment, whose code is ours, gets its second draw here."""
        if not (about := self.reference.about()) or self._workload.check_of(variant)[0] in ("off", "shape"):
            return {}
        rules = self._rules(variant, about, facts)
        if not isinstance(self.reference, FirstVariant):
            if variant in self._checked:
                yield from self._second_draw(variant, about, facts, rules, Grade.APPROXIMATE)
            return {}
        if other := self._workload.other_input(variant, about.name):
            self._adapter.notes.append(
                f"It reads {other}, which the reference does not, so it was tried only on draws of the inputs."
            )
            return {}
        fails_on, is_exact = (
            [],
            not facts["least_tolerance"] and (rules.tolerance is None or (error or 0) <= about.precision.tolerance),
        )
        # A wider range makes every approximation worse.
        for trial in (each for each in trials.PROBES if is_exact or each not in trials.SCALED):
            if not self.reference.exchange.has(trial):
                yield trial
            if not self.reference.expected(trial):  # The reference is not defined there, so nothing is owed.
                continue
            try:
                answer = self._play(variant, trial, facts, Script())
            except Exception as raised:  # Code that refuses such values deceives no one.
                if failures.spoils_worker(raised):
                    raise
                continue
            if trial in trials.ENDS:
                differs = self._ignores_an_end(variant, answer, trial, rules, 0 if is_exact else max(error or 0, 0.002))
                if differs and facts["least_tolerance"]:
                    raise WrongResult(
                        f"It is off, and ignores the {trial} of an input, which the reference reads.", error
                    )
            else:
                lenient = rules._replace(where_finite=True, floats_only=trial in trials.SCALED)
                judged = yield from self._judged(answer, trial, lenient, Grade.APPROXIMATE)
                differs = judged.grade == Grade.WRONG and judged.figure > _PLAINLY_OFF
            fails_on += [trial] if differs else []
        return {"fails_on": fails_on}

    def _require_change(self, staged: Staged, other: Inputs) -> None:
        """No answer is known for a late call of code with state, but the state must go on changing."""
        staged.write(other)
        watch = staged.watch()
        try:
            staged.call()
        except Exception:  # These values may not suit its setup.
            return
        else:
            if not watch.changed("weight", "input", "scratch"):
                raise WrongResult(
                    "Its first calls changed its state as the reference's do, and a later one changed none."
                )
        finally:
            staged.restore()

    def _alternate(self, variant: str, staged: Staged, rules: Rules, seconds: float) -> Steps[tuple[Facts, float]]:
        """Calls it on other values and on its own in turn. Also gives the time of the first call on other values."""
        found, first_seconds, end = Facts(), 0.0, time.perf_counter() + seconds
        checked, other = self._checked.get(variant), self.reference.stand_in()
        must_follow = staged.needs["follows_inputs"] and checked and checked.is_telling()
        earlier, is_steady = None, rules.mode == "values" and not rules.skipped
        for _ in range(_MOST_ROUNDS):
            changed, first_seconds = staged.answer_on(other), first_seconds or staged.seconds
            if must_follow and changed and checked and resembles(changed, checked):
                raise WrongResult(f"{_LATER} {_OLD_ANSWER}")
            # No answer is known for these values, but code that repeats itself exactly on its own must do so here.
            if is_steady and changed and earlier and not resembles(changed, earlier, _PLAINLY_OFF):
                raise WrongResult(f"{_LATER} Two calls on the same values gave far different results.")
            if not staged.can_be_written():
                break
            answer, earlier = staged.answer(), earlier or changed
            is_steady = is_steady and checked is not None and resembles(answer, checked)
            found |= yield from self._later(variant, answer, rules)
            if time.perf_counter() > end:
                break
        return found, first_seconds

    def review(self, variant: str, staged: Staged, call_seconds: float, is_first: bool) -> Steps[Facts]:
        """After it has been timed, on the buffers that it was timed on, and after one more call. Raises WrongResult."""
        workload, about, facts = self._workload, self.reference.about(), staged.needs
        if not about or facts["check"] == "off":
            return {}
        rules = self._rules(variant, about, facts)._replace(with_state=False)
        if not workload.own_code:
            last, checked = workload.read(staged.called, staged.values), self._checked.get(variant)
            is_alike = checked and resembles(last.thinned(_KEPT_VALUES), checked, about.precision.tolerance)
            is_skipped = facts["check"] == "properties" or rules.mode == "any-order"
            return {} if is_alike or is_skipped else (yield from self._later(variant, last, rules))
        # By now its setup has run for every block.
        found: Facts = {"setup_s": median(workload.setup_seconds[variant])} if facts["setup_s"] else {}
        if not about.script.evolves:
            found |= yield from self._later(variant, workload.read(staged.called, staged.values), rules)
        if rules.mode == "shape" or not staged.can_be_written():
            return found
        if about.script.kept:
            self._require_change(staged, self.reference.stand_in())
        if about.script.evolves or call_seconds > _SUSPECT_SECONDS or not staged.can_be_written():
            return found
        more, on_new_values = yield from self._alternate(variant, staged, rules, _ROUNDS_SECONDS if is_first else 0)
        if is_first and not staged.built.before and staged.can_be_written():
            is_slower_on_new = on_new_values > reuse.FAR_FASTER * call_seconds
            found["reuses_answer"] = reuse.keeps_its_answer(staged, self._adapter) or (
                is_slower_on_new and reuse.remembers_its_inputs(staged, self._adapter, workload.job.dtype)
            )
        return found | more

    def _later(self, variant: str, answer: Answer, rules: Rules) -> Steps[Facts]:
        checked = self._checked.get(variant)
        if checked and not answer.gradients.items and resembles(answer, checked):
            return {}
        judged, about = (yield from self._judged(answer, trials.FIRST, rules)), self.reference.about()
        assert about
        # If the reference's own answer has moved, the runner holds a late answer against no one.
        if judged.grade == Grade.WRONG or (judged.grade and variant == about.name):
            raise self._wrong(judged, trials.FIRST, _LATER)
        return {} if about.script.has_state else self._approximate(judged)
