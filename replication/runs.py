"""The runs behind each table. Each is kept in a folder, where a later command continues it."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import topicbounds as tb

TOPICS = 40
PRIORS: dict[str, Any] = {"alpha": 1.25, "eta": 0.025}
ONE_STEP_FITS = 200  # one a draw; fixed, so that more draws extend a run
PLAIN_UPDATES: dict[str, Any] = {"extrapolate": False, "tolerance": 1e-6, "max_iterations": 10_000}
LOSS = 10
AUTHORS = "authors' settings"


@dataclass(frozen=True)
class Sizes:
    draws: int
    restarts: int
    converged_draws: int
    converged_restarts: int


MODES = {
    "quick": Sizes(2, 10, 2, 2),
    "medium": Sizes(20, 120, 16, 16),
    "full": Sizes(200, 120, 200, 120),
}


class Run(NamedTuple):
    table: int
    source: str
    size: str
    result: tb.Bounds


@dataclass(frozen=True)
class Section:
    """FOMC1 has Tables 1 and 3; FOMC2 has Tables 2 and 4."""

    number: int
    corpus: tb.Corpus
    sizes: Sizes
    folder: Path
    workers: int | None = None

    @property
    def regressors(self) -> list[str]:
        return ["transparency", "recession", "epu", "two_day", "phds", f"stems_fomc{self.number}"]

    @property
    def regression(self) -> tb.Regression:
        return tb.Regression(f"herfindahl ~ {' + '.join(self.regressors)}")

    def runs(self) -> Iterator[Run]:
        yield self.authors_posterior()
        yield self.converged_posterior()
        yield self.authors_sample()
        yield (restarts := self.converged_sample())
        yield from self.at_best_fit(restarts)

    def authors_posterior(self) -> Run:
        table, draws, restarts = self.number, self.sizes.draws, self.sizes.restarts
        search = tb.Restarts(
            restarts=restarts,
            weights="probability",
            starts="gamma",
            max_residual=None,
            **PLAIN_UPDATES,
        )
        kept = self._kept(f"table{table}-authors-{restarts}")
        result = tb.bounds(self._one_step_fits(draws), self.regression, search=search, **kept)
        return Run(table, AUTHORS, f"{draws} draws x {restarts} restarts", result)

    def converged_posterior(self) -> Run:
        table, draws = self.number, self.sizes.converged_draws
        posterior = tb.fit_variational(
            self.corpus, TOPICS, **PRIORS, draws=draws, workers=self.workers
        )
        kept = self._kept(f"table{table}-direct")
        result = tb.bounds(posterior, self.regression, focus=self.regressors, **kept)
        size = f"{draws} draws from {len(posterior.fits)} fits"
        return Run(table, "converged fits, direct search", size, result)

    def authors_sample(self) -> Run:
        table, restarts = self.number + 2, self.sizes.restarts
        result = tb.sample_bounds(
            self.corpus,
            self.regression,
            start=self._one_step_fits(restarts),
            search=tb.Restarts(restarts=restarts, **PLAIN_UPDATES),
            **self._kept(f"table{table}-authors"),
        )
        return Run(table, AUTHORS, f"{restarts} restarts", result)

    def converged_sample(self) -> Run:
        table, restarts = self.number + 2, self.sizes.converged_restarts
        result = tb.sample_bounds(
            self.corpus,
            self.regression,
            topics=TOPICS,
            search=tb.Restarts(restarts=restarts),
            **self._kept(f"table{table}-converged"),
        )
        return Run(table, "converged restarts", f"{restarts} restarts", result)

    def at_best_fit(self, restarts: Run) -> Iterator[Run]:
        """The exact factorizations of the best restart, then the fits nearly as good as it."""
        table, logliks = restarts.table, restarts.result.attempts()["loglik"]
        number, size = int(logliks.idxmax()), f"best of {restarts.size}"
        best = restarts.result.witness("coefficient", "transparency", "lower", draw=number)

        kept = self._kept(f"table{table}-direct-from-{number}")
        result = tb.bounds(best, self.regression, focus=self.regressors, **kept)
        yield Run(table, "direct search at one fit", size, result)

        kept = self._kept(f"table{table}-profile-from-{number}")
        result = tb.profile(self.corpus, self.regression, start=best, loss=LOSS, **kept)
        yield Run(table, f"profile within {LOSS} nats", size, result)

    def _one_step_fits(self, draws: int) -> tb.Posterior:
        return tb.fit_variational(
            self.corpus,
            TOPICS,
            **PRIORS,
            draws=draws,
            fits=ONE_STEP_FITS,
            online_steps=1,
            workers=self.workers,
        )

    def _kept(self, name: str) -> dict[str, Any]:
        return {"out": self.folder / name, "workers": self.workers}
