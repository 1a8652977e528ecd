"""For a costly model: sample an emulator, run the model where that is least sure, and repeat."""

import numpy as np

from inverse.bayes.archive import Archive
from inverse.bayes.samplers.surrogate import Surrogate
from inverse.bayes.samplers.tempering import MEMORY, Tempering
from inverse.bayes.samplers.weights import Cloud, Findings, Round
from inverse.bayes.score import Score
from metaheuristics.compiled.arrays import Floats
from metaheuristics.support.progress import track

SCOUTS = 400  # particles that survey the emulated posterior in each round
CANDIDATES, SHORTLIST, REMEMBERED = 1600, 250, 150
# Errors of the log-likelihood. One of e moves a mean by at most about e standard deviations.
GOOD_ERROR, TRUSTED_ERROR = 0.05, 0.25


def sample_emulated(
    archive: Archive, score: Score, batch_size: int | None, draws: int, rng: np.random.Generator
) -> Findings:
    cube, errors = archive.cube, dict[int, float]()
    usual = batch_size or 3 * cube.size + 4
    surrogate, confirmed = None, 0
    with track("emulating", archive.left + archive.spent) as update:
        if archive.left and len(archive) < 3 * cube.size + 6:
            archive.run(cube.draw(max(usual, 8 * cube.size + 4), rng))
        while archive.left and 0 < (~archive.failed).sum() < 2 * cube.size + 4:
            archive.run(cube.draw(usual, rng))
        archive.require_successes(cube.size + 3)
        while True:
            update(archive.spent)
            surrogate = Surrogate(archive, score, surrogate)
            score = surrogate.score
            survey = Tempering(cube, surrogate.scores, rng, final_memory=MEMORY).run(SCOUTS)
            errors[archive.batches - 1] = error = surrogate.error(survey.last.places)
            confirmed = confirmed + 1 if error < GOOD_ERROR else 0
            if confirmed == 2 or not archive.left:
                break
            count = batch_size or max(usual, len(archive) // 8)
            archive.run(_next_places(archive, surrogate, survey, count, rng))
    sampler = Tempering(cube, surrogate.scores, rng).run(draws)
    return Findings(
        Cloud(sampler.last.places, np.zeros(draws)),
        sampler.prior(draws),
        surrogate.outputs,
        score,
        sampler.ess,
        sampler.stages[-1].log_evidence,
        [
            Round(archive.places[rows], archive.failed[rows], errors.get(number, np.nan))
            for number, rows in enumerate(archive.batch == np.arange(archive.batches)[:, None])
        ],
        "error of the log-likelihood",
        _doubts(surrogate.error(sampler.last.places), len(archive)),
    )


def _next_places(
    archive: Archive, surrogate: Surrogate, survey: Tempering, count: int, rng: np.random.Generator
) -> Floats:
    """Half are random draws, which test the emulator fairly. The rest go where it is unsure."""
    vagueness = surrogate.variance(survey.last.places).mean() / archive.cube.size
    power = 0.7 / (1 + vagueness)
    stage = min(survey.stages[1:], key=lambda stage: abs(np.log(stage.power / power)))
    drawn = rng.permutation(np.unique(stage.particles.places, axis=0))[: count // 2]
    unlearnt = np.delete(archive.places, surrogate.rows, axis=0)[-REMEMBERED:]
    candidates = survey.prior(max(CANDIDATES, 4 * count)).places
    planned = np.vstack([unlearnt, drawn])
    chosen = _least_sure(surrogate, candidates, planned, count - len(drawn), rng)
    return rng.permutation(np.vstack([drawn, chosen]))


def _least_sure(
    surrogate: Surrogate, candidates: Floats, taken: Floats, count: int, rng: np.random.Generator
) -> Floats:
    """One by one, the place that is most in doubt and could be likely, given those before it."""
    scores = surrogate.scores(candidates)
    shortfall = scores.max() - scores
    chance = _worth(shortfall, surrogate.variance(candidates)) + rng.gumbel(size=len(scores))
    listed = np.argsort(-chance)[: max(SHORTLIST, 2 * count)]
    places = np.vstack([taken, candidates[listed]])
    covariance = surrogate.variance(places, places)
    floor, variance = 1e-8 * np.abs(covariance.diagonal()) + 1e-12, covariance.diagonal().copy()
    lower, rows = np.zeros((len(taken) + count, len(places))), list(range(len(taken)))
    for step in range(len(lower)):  # a pivoted Cholesky factorisation
        if step >= len(taken):
            worth = _worth(shortfall[listed], variance[len(taken) :])
            worth[np.array(rows[len(taken) :], dtype=int) - len(taken)] = -np.inf
            rows.append(len(taken) + int(worth.argmax()))
        if variance[row := rows[step]] > floor[row]:
            lower[step] = (covariance[row] - lower[:, row] @ lower) / np.sqrt(variance[row])
            variance -= lower[step] ** 2
    return places[rows[len(taken) :]]


def _worth(shortfall: Floats, variance: Floats) -> Floats:
    """The log of what a run may teach. An error can hide a shortfall in the log-likelihood."""
    variance = np.maximum(variance, 1e-30)
    return np.asarray(np.log(variance / (1 + variance)) - shortfall / (2 * (1 + variance)))


def _doubts(error: float, runs: int) -> list[str]:
    if error < TRUSTED_ERROR:
        return []
    cause = (
        f"the emulator still misses the log-likelihood by about {error:.2g}"
        if np.isfinite(error)
        else "too few lie where the posterior seems to be"
    )
    return [f"{runs:,} runs were not enough: {cause}. Raise max_evals, unless the model is noisy."]
