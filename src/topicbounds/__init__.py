"""The range of a number computed from a topic model, with witnesses anyone can check.

The names in ``__all__`` are the public interface. They load on first use, so that the command
line answers before NumPy has been imported.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "AnchorCheck": "fit.anchors.assumption",
    "AnchorFit": "fit.anchors.result",
    "Bounds": "results.bounds",
    "Corpus": "corpus",
    "Custom": "statistics.custom",
    "Direct": "search.direct",
    "DominantWords": "restrictions",
    "Entropy": "statistics.per_document",
    "Factorization": "model",
    "GroupMeans": "statistics.groups",
    "Herfindahl": "statistics.per_document",
    "InputError": "errors",
    "Keywords": "restrictions",
    "PercentDifference": "statistics.groups",
    "Posterior": "posterior",
    "Preparation": "text.preparation",
    "Regression": "statistics.regression",
    "Restarts": "search.restarts",
    "Share": "statistics.per_document",
    "ShareBound": "restrictions",
    "Similarity": "statistics.similarity",
    "TopicBoundsError": "errors",
    "Walk": "search.walk",
    "WordProbability": "statistics.words",
    "bounds": "run.engine",
    "check_anchors": "fit.anchors.assumption",
    "count_texts": "readers.texts",
    "fit_anchors": "fit.anchors.estimator",
    "fit_gibbs": "fit.gibbs",
    "fit_variational": "fit.variational",
    "import_model": "readers.libraries",
    "plot_band": "report.band",
    "plot_profile": "report.plots",
    "plot_ranges": "report.plots",
    "plot_sweep": "report.plots",
    "profile": "run.likelihood",
    "read_counts": "readers.counts",
    "read_model": "readers.models",
    "read_run": "results.bounds",
    "sample_bounds": "run.likelihood",
    "separability": "fit.anchors.near_anchors",
    "simulate_corpus": "simulate",
    "sweep": "run.sweeping",
    "verify": "run.verification",
    "write_report": "report.writing",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'topicbounds' has no attribute {name!r}")
    return getattr(import_module(f"topicbounds.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
