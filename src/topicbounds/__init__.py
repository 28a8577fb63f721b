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
    "Preparation": "text.preparation",
    "count_texts": "readers.texts",
    "import_model": "readers.libraries",
    "read_counts": "readers.counts",
    "read_model": "readers.models",
    "Corpus": "corpus",
    "Bounds": "results.bounds",
    "Direct": "search.direct",
    "DominantWords": "restrictions",
    "Keywords": "restrictions",
    "ShareBound": "restrictions",
    "Walk": "search.walk",
    "bounds": "run.engine",
    "plot_band": "report.band",
    "plot_profile": "report.plots",
    "plot_ranges": "report.plots",
    "plot_sweep": "report.plots",
    "write_report": "report.writing",
    "profile": "run.likelihood",
    "read_run": "results.bounds",
    "sample_bounds": "run.likelihood",
    "sweep": "run.sweeping",
    "verify": "run.verification",
    "Custom": "statistics.custom",
    "Entropy": "statistics.per_document",
    "Factorization": "model",
    "GroupMeans": "statistics.groups",
    "Herfindahl": "statistics.per_document",
    "InputError": "errors",
    "PercentDifference": "statistics.groups",
    "Posterior": "posterior",
    "Regression": "statistics.regression",
    "Restarts": "search.restarts",
    "Share": "statistics.per_document",
    "Similarity": "statistics.similarity",
    "TopicBoundsError": "errors",
    "check_anchors": "fit.anchors.assumption",
    "fit_anchors": "fit.anchors.estimator",
    "separability": "fit.anchors.near_anchors",
    "WordProbability": "statistics.words",
    "fit_gibbs": "fit.gibbs",
    "fit_variational": "fit.variational",
    "simulate_corpus": "simulate",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'topicbounds' has no attribute {name!r}")
    return getattr(import_module(f"topicbounds.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
