"""From the best trials to one network: train them out, polish them, and use all their rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from metaheuristics.support.errors import RunError
from metaheuristics.support.progress import track
from nn_da.networks.network import Network
from nn_da.networks.searching.committee import teach, write_lessons
from nn_da.networks.searching.trials import Examiner, Trial, front
from nn_da.networks.training.fitting import conclude
from nn_da.networks.training.marquardt import Marquardt
from nn_da.networks.training.recipe import Recipe
from nn_da.networks.training.splits import Split
from nn_da.networks.training.trainer import Trainer

FINALISTS = 3  # at most, by score; and as many again from the large end of the front
TRIALS_PER_FINALIST = 25
# Polishing may take about as long as the trials did. It is counted in operations, so that the
# result does not depend on the clock: one weight and row of descent is worth this many.
OPERATIONS_PER_UPDATE = 6
MIN_OPERATIONS = 5e9
MIN_POLISH_EPOCHS = 4
NOISY = 0.8  # if polishing leaves more than this share of the error, what is left is noise
CLOSE = 0.02  # a student this near to the committee, as a share of the noise, is large enough


@dataclass
class Entry:
    """A finalist and its trainer."""

    trial: Trial
    learner: Trainer
    score: float

    @property
    def polished(self) -> bool:
        return isinstance(self.learner, Marquardt)


def play_finals(examiner: Examiner, trials: Sequence[Trial], baseline: Recipe) -> list[Entry]:
    """Each finalist at its best, ranked by score."""
    sound = sorted((t for t in trials if t.score < math.inf), key=lambda trial: trial.score)
    if not sound:
        raise RunError(_nothing_left(trials))
    usual = [trial for trial in sound if trial.recipe == baseline]
    count = min(1 + len(trials) // TRIALS_PER_FINALIST, FINALISTS)
    finalists = list(dict.fromkeys([*sound[:count], *front(trials)[-count:], *usual]))
    updates = sum(t.size * t.epochs for t in trials) * len(examiner.dataset.split.train)
    share = max(OPERATIONS_PER_UPDATE * updates, MIN_OPERATIONS) / 2
    entries = []
    with track("polishing the best networks", len(finalists) + 1) as update:
        for trial in finalists:
            entry = _trained_out(examiner, trial)
            entries.append(_polished(examiner, entry, share / len(finalists)))
            update(len(entries))
        entries = sorted((e for e in entries if e.score < math.inf), key=lambda e: e.score)
        if not entries:
            raise RunError("The best candidates all failed when fitness or cost was asked again.")
        if entries[0].polished:
            entries[0] = _polished(examiner, entries[0], share)
    return entries


def crown(
    examiner: Examiner, entries: Sequence[Entry], trials: Sequence[Trial], splits: Sequence[Split]
) -> tuple[Entry, Network]:
    """The winner and its network. On a noisy table, a committee from the `splits` teaches it."""
    winner, seen = entries[0], examiner.dataset.split.seen
    noise = winner.learner.state.best_error
    if not splits or examiner.fitness or noise < NOISY * min(t.error for t in trials) ** 2:
        return winner, finished(examiner, winner, winner.learner.refit())
    lessons = write_lessons(examiner, trials, splits)
    students: list[tuple[float, Entry, Network]] = []
    for entry in entries:
        # A network may win by luck and be too small to follow the committee. Then try larger ones.
        if students and entry.trial.size <= students[-1][1].trial.size:
            continue
        plain = entry.learner.refit()
        network, distance = teach(examiner, plain, lessons)
        allowed = max(noise, entry.learner.error(plain.parameters, seen)) / NOISY
        if entry.learner.error(network.parameters, seen) > allowed:  # as it may with derivatives
            break
        penalty = examiner.penalty(entry.trial.recipe, entry.trial.epochs)
        students.append(((noise + distance) * penalty * examiner.cost_of(network), entry, network))
        if distance < CLOSE * noise:
            break
    sound = [student for student in students if student[0] < math.inf]
    _, entry, network = (
        min(sound, key=lambda s: s[0]) if sound else (0, winner, winner.learner.refit())
    )
    return entry, finished(examiner, entry, network)


def finished(examiner: Examiner, entry: Entry, improved: Network) -> Network:
    """The improved network with its record, or the entry's own if the user's measures prefer it."""
    validated, dataset = conclude(entry.learner, refit=False), examiner.dataset
    before, after = (examiner.cost_of(n) * examiner.fitness_of(n) for n in (validated, improved))
    if not after <= before / (1.0 if examiner.fitness else NOISY):
        return validated
    fitted = dataset.data.errors(improved, dataset.split.seen)
    return improved.replace(
        metadata={"training": validated.metadata["training"] | {"fitted": fitted}}
    )


def _trained_out(examiner: Examiner, trial: Trial) -> Entry:
    """Repeat the trial, which is cheaper than keeping every trial's weights, and finish it."""
    learner = examiner.learner(trial.recipe)
    learner.run(trial.epochs)
    entry = Entry(trial, learner, examiner.score(learner, trial.epochs)[0])
    longer = learner.copy()
    longer.run(examiner.space.epochs or 3 * examiner.stages(learner)[-1])
    return _better(examiner, entry, longer)


def _polished(examiner: Examiner, entry: Entry, operations: float) -> Entry:
    dataset, recipe, size = examiner.dataset, entry.trial.recipe, entry.trial.size
    targets = len(dataset.split.train) * dataset.examples.targets[0].size
    epochs = min(operations // ((targets + size) * size**2), Marquardt.default_epochs)
    if epochs < MIN_POLISH_EPOCHS or recipe.activation == "relu" or size > Marquardt.max_size:
        return entry
    if entry.polished:
        polisher = entry.learner.copy()
    else:
        recipe = Recipe(recipe.hidden, recipe.activation, "levenberg-marquardt")
        polisher = Marquardt(entry.learner.network(), dataset, recipe, examiner.seed)
    polisher.run(polisher.state.epoch + epochs)
    return _better(examiner, entry, polisher)


def _better(examiner: Examiner, entry: Entry, rival: Trainer) -> Entry:
    if np.array_equal(rival.state.best, entry.learner.state.best):
        return entry
    score = examiner.score(rival, entry.trial.epochs)[0]
    return Entry(entry.trial, rival, score) if score < entry.score else entry


def _nothing_left(trials: Sequence[Trial]) -> str:
    if not trials:
        return "cost ruled out every architecture proposed. Widen the space or the budget."
    over = sum(trial.status == "over budget" for trial in trials)
    return (
        f"None of the {len(trials)} candidates can be used: {len(trials) - over} diverged or had "
        f"no finite fitness, and cost ruled out {over}. Widen the space or the budget, or lower "
        "the learning rate."
    )
