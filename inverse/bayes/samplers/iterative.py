"""Iterative sequential Monte Carlo: weigh the runs, fit a mixture to them, and draw more from it.

Every run is kept. Each is weighted as a draw from the blend of all proposals so far, which is what
makes the answer a posterior rather than ever narrower.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from inverse.bayes.archive import Archive
from inverse.bayes.cube import Cube
from inverse.bayes.samplers.mixture import Mixture
from inverse.bayes.samplers.weights import (
    Cloud,
    Findings,
    Round,
    effective_size,
    highest_power,
    log_mean,
)
from inverse.bayes.score import Score
from metaheuristics.compiled.arrays import Flags, Floats
from metaheuristics.support.progress import track

Density = Callable[[Floats], Floats]
TRIALS = 4096  # draws that measure how much of a proposal is allowed
GUIDING_SHARE = 0.3  # of a batch: the effective size from which the next proposal is made
# Half of the draws come from this many times the volume. Otherwise a ridge loses its ends.
WIDER = 4.0
TRUSTED_ESS, GOOD_ESS = 100, 1000


def sample_iteratively(
    archive: Archive,
    score: Score,
    batch_size: int | None,
    ess_share: float | None,
    rng: np.random.Generator,
) -> Findings:
    """With `ess_share`, σ is scaled so that this share of a batch is the effective size."""
    cube, rounds = archive.cube, list[Round]()
    prior = _prior_density(cube, rng)
    batches = [archive.places[archive.batch == number] for number in range(archive.batches)]
    proposals = [_likely_source(places, cube, prior, rng) for places in batches]
    count = batch_size or max(50, 20 * cube.size)
    with track("sampling", archive.left + archive.spent) as update:
        if not proposals:
            proposals.append(prior)
            archive.run(cube.draw(count, rng))
        archive.require_successes(2)
        while True:
            update(archive.spent)
            cloud, outputs = _weigh(archive, prior, proposals)
            score = score.around(outputs[score(outputs).argmax()], cube.size)
            scores, latest = score(outputs), archive.batch == archive.batches - 1
            most = _power_of_best_fit(score, outputs) if ess_share else 1.0
            wanted = (ess_share or GUIDING_SHARE) * (latest & ~archive.failed).sum()
            wanted = wanted if ess_share and not archive.left else max(wanted, cube.size + 2)
            power = highest_power(cloud.log_weights, scores, wanted, most)
            log_weights = cloud.log_weights + (power if ess_share else 1.0) * scores
            rounds += _new_rounds(archive, len(rounds), ess := effective_size(log_weights))
            if not archive.left or (power == most and ess >= GOOD_ESS):
                break
            guide = Cloud(cloud.places, cloud.log_weights + power * scores)
            mixture = Mixture.fit(guide, rng).widened(WIDER ** (1 / cube.size))
            places, density = _truncated(mixture, cube, count, rng)
            proposals.append(density)
            archive.run(places)
            count = batch_size or max(count, len(archive) // 8)
    log_evidence = float(log_mean(log_weights)) + np.log(len(scores) / len(archive))
    doubt = f"The runs count as only {ess:.1f} independent draws. Raise max_evals."
    return Findings(
        Cloud(cloud.places, log_weights),
        cloud,
        archive.recall,
        score,
        ess,
        np.nan if ess_share else log_evidence,
        rounds,
        "effective sample size",
        [doubt] if ess < TRUSTED_ESS else [],
        power if ess_share else 1.0,
    )


def _weigh(archive: Archive, prior: Density, proposals: list[Density]) -> tuple[Cloud, Floats]:
    """The runs that worked, weighted to stand for the prior, and their outputs."""
    places, failed = archive.places, archive.failed
    shares = np.bincount(archive.batch) / len(archive) * len(proposals)
    blend = log_mean(np.log(shares)[:, None] + [density(places) for density in proposals])
    log_weights = _inherit(places, prior(places) - blend, failed)
    return Cloud(places[~failed], log_weights), archive.outputs[~failed]


def _inherit(places: Floats, log_weights: Floats, failed: Flags) -> Floats:
    """The weights of the runs that worked. A failed run's goes to the nearest of them."""
    from scipy.spatial import KDTree

    kept = log_weights[~failed]
    if failed.any():
        spread = np.subtract(*np.quantile(places, [0.75, 0.25], axis=0)) + 1e-12
        heirs = KDTree(places[~failed] / spread).query(places[failed] / spread)[1]
        np.logaddexp.at(kept, heirs, log_weights[failed])
    return kept


def _new_rounds(archive: Archive, known: int, ess: float) -> list[Round]:
    numbers = range(known, archive.batches)
    return [
        Round(archive.places[rows], archive.failed[rows], ess if number == numbers[-1] else np.nan)
        for number, rows in ((number, archive.batch == number) for number in numbers)
    ]


def _power_of_best_fit(score: Score, outputs: Floats) -> float:
    """σ is never tuned below what the best run leaves unexplained."""
    least = score.sums(outputs)[0].sum(axis=1).min()
    return float(score.likelihood.count / max(least, 1e-20))


def _prior_density(cube: Cube, rng: np.random.Generator) -> Density:
    space = cube.problem.parameters
    met = cube.problem.constraints.met(space.from_unit(rng.random((TRIALS, space.size))))
    return partial(_rescaled, cube.log_prior, max(met.mean(), 1 / TRIALS))


def _likely_source(places: Floats, cube: Cube, prior: Density, rng: np.random.Generator) -> Density:
    """The density from which the user's points came: the prior, if they could have."""
    from scipy.stats import ks_2samp

    drawn = cube.centred(cube.draw(TRIALS, rng))
    if ks_2samp(places, drawn, method="asymp").pvalue.min() > 0.01 / cube.size:
        return prior
    return _truncated(Mixture.fit(Cloud(places, np.zeros(len(places))), rng), cube, 1, rng)[1]


def _truncated(
    mixture: Mixture, cube: Cube, count: int, rng: np.random.Generator
) -> tuple[Floats, Density]:
    """Draws from the part of the mixture that is allowed, and the density of that part."""
    kept, tried = np.empty((0, cube.size)), 0
    while len(kept) < count:
        drawn, tried = mixture.draw(TRIALS, rng), tried + TRIALS
        kept = np.vstack([kept, drawn[np.isfinite(cube.log_prior(drawn))]])
    return kept[:count], partial(_rescaled, mixture.log_density, len(kept) / tried)


def _rescaled(density: Density, mass: float, places: Floats) -> Floats:
    return np.asarray(density(places) - np.log(mass))
