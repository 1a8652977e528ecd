"""Calibrate a rainfall-runoff model on one catchment, or on many."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypedDict, Unpack

import numpy as np

from inverse.calibration.search import search_bounds
from inverse.hydrology.catchment import DAY, Catchment
from inverse.hydrology.fit import Hydrograph, RunoffFit
from inverse.hydrology.models.runoff import Runoff
from inverse.hydrology.periods import Period, Span, beside, day_of, problem_over, span_of
from inverse.hydrology.scores import shortfall
from inverse.models.binding import built_in
from inverse.models.model import Compiled
from inverse.problems.parameters import Unknown
from inverse.problems.problem import Problem
from metaheuristics import Method, least_squares
from metaheuristics.compiled.arrays import Seed
from metaheuristics.execution.workers import Pool, Workers
from metaheuristics.support.errors import InputError, unknown
from metaheuristics.support.progress import showing, track

MIN_DAYS = 30  # with a flow, in a period
RUNOFF_RATIOS = (0.005, 2.0)  # of flow to precipitation, outside which a unit is suspect
HIGHEST_PET = 7.0  # mm/day, as a mean over years
SNOWY = 0.15  # a share of the precipitation that falls below 0 °C
FEW_RUNS = 1000  # a budget that is better spent one run at a time than in SIMD groups


class Options(TypedDict, total=False):
    calibration: Period | None
    validation: Period | None
    warm_up: int | str | None
    snow: int | None
    score: str
    transform: str | None
    parameters: Mapping[str, Unknown] | None
    method: str | Method
    max_evals: int | None


def calibrate(
    catchment: Catchment,
    model: str | Runoff = "gr4j",
    *,
    rng: Seed = None,
    **options: Unpack[Options],
) -> RunoffFit:
    """Find the parameters that best reproduce a catchment's flow.

    model: "gr4j", "hymod", or one of them with its settings, such as `GR4J(routing=0.7)`.
    calibration, validation: the first and last day, such as ("1990-01-01", "1999-12-31") or
        (1990, 1999). Default: no validation, and calibration on all that is left.
    warm_up: the days that are run before each period, or the date on which the calibration's
        warm-up begins. Default: 365.
    snow: the number of degree-day snow bands; five is usual. Default: none.
    score: "nse" (the default) or "kge". `transform`, "sqrt" or "log", favours low flows.
    parameters: bounds or fixed values in place of the model's own.
    method, max_evals: as for `metaheuristics.minimize`.
    """
    return calibrate_many([catchment], model, rng=rng, **options)[0]


def calibrate_many(
    catchments: Sequence[Catchment],
    model: str | Runoff = "gr4j",
    *,
    workers: Workers = 1,
    rng: Seed = None,
    **options: Unpack[Options],
) -> list[RunoffFit]:
    """`calibrate` each catchment. All are checked first, and no fit depends on the others.

    workers: a count of threads, an Executor or a Dask client.
    """
    plans = [Plan.of(catchment, model, options) for catchment in catchments]
    seed = int(np.random.default_rng(rng).integers(2**63))
    pool, fits = Pool(Plan.carry_out, workers, threads=True), {}
    try:
        with track("catchments", len(plans)) as update, showing(None):
            for index, fit in pool.map(replace(plan, seed=seed) for plan in plans):
                fits[index] = fit
                update(len(fits))
    finally:
        pool.close()
    return [fits[index] for index in range(len(plans))]


@dataclass(frozen=True)
class Plan:
    """One calibration, with its record and its periods checked."""

    catchment: Catchment
    model: Runoff
    spans: dict[str, Span]
    problems: dict[str, Problem]
    options: Options
    seed: int = 0

    @classmethod
    def of(cls, catchment: Catchment, model: str | Runoff, options: Options) -> "Plan":
        for name in options.keys() - Options.__annotations__:
            raise unknown("option", name, Options.__annotations__)
        model, bounds = _configured(model, options), options.get("parameters")
        try:
            spans = _spans(catchment, model.warm_up, options)
            problems = {
                k: problem_over(span, catchment, model, bounds) for k, span in spans.items()
            }
            for name, problem in problems.items():
                flow = problem.likelihood.observed[problem.likelihood.present]
                if len(flow) < MIN_DAYS or not np.ptp(flow):
                    raise InputError(
                        f"The {name}, {spans[name]}, needs {MIN_DAYS} days of flow that varies. "
                        f"It has {len(flow)}."
                    )
        except InputError as error:
            raise InputError(f"{catchment.name}: {error}") from None
        return cls(catchment, model, spans, problems, options)

    def carry_out(self) -> RunoffFit:
        problem, options = self.problems["calibration"], self.options
        assert isinstance(problem.forward, Compiled)
        observed, budget = problem.likelihood.observed.ravel(), options.get("max_evals")
        score, transform = options.get("score", "nse"), options.get("transform")
        residuals = shortfall(problem.forward, observed, score.lower(), transform)
        result = least_squares(
            replace(residuals, lanes=1) if budget and budget < FEW_RUNS else residuals,
            search_bounds(problem.parameters),
            options.get("method", "auto"),
            x0=problem.parameters.start,
            max_evals=budget,
            rng=self.seed,
        )
        params = {name: float(x) for name, x in zip(problem.parameters, result.x, strict=True)}
        found = {k: Hydrograph.of(span, self.problems[k], params) for k, span in self.spans.items()}
        return RunoffFit(
            catchment=self.catchment,
            model=self.model,
            params=params,
            calibration=found["calibration"],
            validation=found.get("validation"),
            problem=problem,
            nfev=result.nfev,
            cautions=tuple(self._cautions(params, found["calibration"])),
        )

    def _cautions(self, params: dict[str, float], fitted: Hydrograph) -> Iterator[str]:
        rain, flow = fitted.precipitation.mean(), np.nanmean(fitted.observed)
        if not RUNOFF_RATIOS[0] * rain < flow < RUNOFF_RATIOS[1] * rain:
            yield f"{flow:.3g} mm/day flow from {rain:.3g} of rain. Check the unit and the area."
        weather = self.catchment.weather
        if (pet := np.nanmean(weather["PET"])) > HIGHEST_PET:
            yield f"PET averages {pet:.3g} mm/day. Check that it is not the temperature."
        if "temperature" in weather and not self.model.snow:
            fallen = np.nan_to_num(weather["precipitation"])
            cold = fallen[weather["temperature"] < 0].sum() / (fallen.sum() or 1)
            if cold > SNOWY:
                yield f"{cold:.0%} of the precipitation falls below 0 °C. Try 5 bands of snow."
        space = self.problems["calibration"].parameters
        ends = np.isclose(list(params.values()), [space.lower, space.upper], rtol=1e-4).any(axis=0)
        if stopped := np.compress(ends & space.free, list(params)).tolist():
            yield f"On a bound: {', '.join(stopped)}. Widen it, or the model may not suit."
        tested = self.spans.get("validation")
        if tested and tested.first <= fitted.dates[-1] and fitted.dates[0] <= tested.last:
            yield "The validation overlaps the calibration, so it is no independent test."
        if (self.options.get("score", "").lower(), self.options.get("transform")) == ("kge", "log"):
            yield "The KGE of logarithms depends on the unit of flow. Square roots do not."


def _configured(model: str | Runoff, options: Options) -> Runoff:
    chosen = built_in(model)() if isinstance(model, str) else model
    if not isinstance(chosen, Runoff):
        raise InputError(f"The model must be gr4j or hymod, not {model!r}.")
    days, snow = options.get("warm_up"), options.get("snow")
    if days is not None and not isinstance(days, int):
        first = (options.get("calibration") or [None])[0]
        if first is None:
            raise InputError("A warm_up by date needs the first day of the calibration too.")
        days = int((day_of(first) - day_of(days)) / DAY)
    if days is not None and days < 0:
        raise InputError("The warm_up must begin before the calibration does.")
    return replace(
        chosen,
        warm_up=chosen.warm_up if days is None else days,
        snow=chosen.snow if snow is None else snow,
    )


def _spans(catchment: Catchment, warm_up: int, options: Options) -> dict[str, Span]:
    calibration, validation = options.get("calibration"), options.get("validation")
    later = {"validation": span_of(validation, catchment, warm_up)} if validation else {}
    if later and not calibration:
        return {"calibration": beside(later["validation"], catchment, warm_up)} | later
    return {"calibration": span_of(calibration or (None, None), catchment, warm_up)} | later
