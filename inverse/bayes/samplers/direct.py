"""For a cheap model: the tempered sampler, run on the model itself."""

from collections.abc import Callable

import numpy as np

from inverse.bayes.cube import Cube
from inverse.bayes.samplers.tempering import Tempering
from inverse.bayes.samplers.weights import Cloud, Findings, Round
from inverse.bayes.score import Score, in_chunks
from inverse.problems.runs import Runs
from metaheuristics.compiled.arrays import Floats
from metaheuristics.support.progress import track

RESERVE = 3  # runs for each draw, kept back for the predictive band, the noise and the history
PILOTS = 2  # short passes that settle what the noise takes from a best run


def sample_directly(
    cube: Cube, score: Score, run: Runs, budget: float, draws: int, rng: np.random.Generator
) -> Findings:
    def simulate(places: Floats) -> Floats:
        return run(cube.points(places))

    def temper(score: Score, count: int, share: float) -> Tempering:
        left = share * (budget - RESERVE * draws - run.count)
        return Tempering(cube, scorer(score), rng, left).run(count)

    def scorer(score: Score) -> Callable[[Floats], Floats]:
        def scores(places: Floats) -> Floats:
            update(run.count)
            return in_chunks(lambda some: score(simulate(some)), places, run.forward.size)

        return scores

    with track("tempering", None) as update:
        for _ in range(PILOTS * score.is_estimated):
            pilot = temper(score, draws // 4, 0.2).last
            score = score.around(simulate(pilot.places[[pilot.scores.argmax()]])[0], cube.size)
        sampler = temper(score, draws, 1.0)
    return Findings(
        Cloud(sampler.last.places, np.zeros(draws)),
        sampler.prior(draws),
        simulate,
        score,
        sampler.ess,
        # Runs that failed where the posterior lies would have had their share of it.
        sampler.stages[-1].log_evidence - np.log1p(-min(sampler.failure_rate, 0.99)),
        [Round(p.places, np.isnan(p.scores), power) for power, p, _ in sampler.stages],
        "power of the likelihood",
        _doubts(sampler, draws),
    )


def _doubts(sampler: Tempering, draws: int) -> list[str]:
    if sampler.budget < draws:
        return ["The budget ran out before the particles had settled. Raise max_evals."]
    if sampler.ess < draws / 4:
        return ["The particles hardly moved in the last stages. Raise draws, or narrow the bounds."]
    return []
