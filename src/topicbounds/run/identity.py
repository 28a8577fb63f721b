"""What makes one run the same as another, as named JSON values that a refusal can quote."""

from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from topicbounds.corpus import Corpus
from topicbounds.model import Factorization
from topicbounds.posterior import Posterior
from topicbounds.search.problem import Search
from topicbounds.store.files import fingerprint
from topicbounds.store.stored_run import counts_fingerprint


def counts_identity(corpus: Corpus) -> dict[str, Any]:
    return {"counts": counts_fingerprint(corpus.counts)}


def source_identity(source: Posterior | Factorization) -> dict[str, Any]:
    if isinstance(source, Factorization):
        return {"method": "fit", "model": fingerprint(source.shares, source.topics)}
    settings, first = dict(source.settings), source.fits[0]
    sampler = settings.pop("method", "given")
    return {
        "method": "prior" if sampler == "prior" else "posterior",
        "sampler": sampler,
        **settings,
        "seed": int(source.seed),
        "fitted model": fingerprint(first.share_parameters, first.topic_parameters),
    }


def search_options(search: Search, seed: int, device: str) -> dict[str, Any]:
    names: list[str] = [field.name for field in fields(search)] if is_dataclass(search) else []
    options = {f"{search.name} option {name}": _plain(getattr(search, name)) for name in names}
    return {
        "search": search.name,
        **options,
        "search seed": int(seed),
        "device": device.split(":")[0],
    }


def _plain(value: object) -> object:
    if isinstance(value, np.ndarray):
        return fingerprint(value)
    return value.item() if isinstance(value, np.generic) else value
