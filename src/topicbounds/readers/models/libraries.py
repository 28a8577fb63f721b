"""Take over another library's fitted object. None of those libraries is imported here."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from topicbounds.core.errors import InputError
from topicbounds.core.posterior import Posterior
from topicbounds.readers.files import decoding
from topicbounds.readers.models.alignment import Model, relabelled
from topicbounds.readers.models.gensim import from_gensim
from topicbounds.readers.models.scikit_learn import from_scikit_learn
from topicbounds.readers.models.tomotopy import from_tomotopy
from topicbounds.readers.tables.metadata import Keys, Metadata, attach

_IMPORTERS = {  # by a class's package and name; its subclasses count too
    ("sklearn", "LatentDirichletAllocation"): from_scikit_learn,
    ("sklearn", "NMF"): from_scikit_learn,
    ("sklearn", "MiniBatchNMF"): from_scikit_learn,
    ("sklearn", "Pipeline"): from_scikit_learn,
    ("gensim", "LdaModel"): from_gensim,
    ("tomotopy", "LDAModel"): from_tomotopy,
}


def import_model(
    model: Any,
    data: Any = None,
    *,
    terms: Any = None,
    documents: Iterable[object] | None = None,
    metadata: Metadata = None,
    id_column: str | None = None,
    draws: int = 200,
    seed: int = 0,
    join: Keys = (),
    encoding: str | None = None,
) -> Model:
    """Take over a model of D documents, K topics and V terms, leaving the object unchanged.

    Parameters
    ----------
    model : fitted object
        scikit-learn's LatentDirichletAllocation or NMF, or a Pipeline with one of them; gensim's
        LdaModel; or tomotopy's LDAModel.
    data : optional
        What it was fitted to: a D x V matrix, a Corpus, a gensim corpus, or a Pipeline's texts.
        tomotopy needs none, but its token lists show which empty documents it dropped.
    terms : list, dict, gensim Dictionary or fitted vectorizer, optional
        The V terms, if the model has no names for them.
    documents : D ids, optional
        By default those of the data, or else row numbers from 0.
    metadata, id_column, join, encoding : optional
        As for `read_counts`.
    draws, seed : int
        The number of posterior draws, and their seed.

    Returns
    -------
    Posterior or Factorization
        A Posterior for LDA, whose ``own_fit`` is the library's own estimate and whose ``corpus``
        holds the counts. Other models have no Dirichlet posterior, and give a Factorization.
    """
    family = [(kind.__module__.split(".")[0], kind.__name__) for kind in type(model).__mro__]
    importer = next((_IMPORTERS[kind] for kind in family if kind in _IMPORTERS), None)
    if importer is None or ("gensim", "AuthorTopicModel") in family:
        raise InputError(
            f"A {type(model).__name__} cannot be imported. Give scikit-learn's "
            "LatentDirichletAllocation, NMF or Pipeline, gensim's LdaModel or tomotopy's "
            "LDAModel; for files use read_model, and for two matrices Factorization."
        )
    with decoding(encoding):
        fit = importer(model, data, terms, documents)
        fit = relabelled(fit, attach(fit.labels, metadata, id_column, join))
    return replace(fit, draws=draws, seed=seed) if isinstance(fit, Posterior) else fit
