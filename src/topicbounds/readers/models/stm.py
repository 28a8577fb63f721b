"""A structural topic model that R saved with saveRDS or save."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np

from topicbounds.core.errors import InputError
from topicbounds.core.model import Factorization
from topicbounds.readers.files import open_bytes, parsing

_REMEDY = (
    "A fit that was made inside a function holds R code too. Save only its estimates, with "
    'saveRDS(fit[c("theta", "beta", "vocab")], "fit.rds"). If R cannot load it, it is truncated.'
)


def read_stm(path: Path) -> Factorization:
    """Only the estimates are converted: a fit also holds R calls and environments."""
    from rdata.conversion import convert
    from rdata.parser import parse_data

    quiet = warnings.catch_warnings(action="ignore")
    with open_bytes(path) as file, parsing("an R data file", _REMEDY), quiet:
        data = file.read()
        top = parse_data(data, extension=".rda" if data.startswith(b"RDX") else ".rds").object
        saved = _pairs(top).values() if top.info.type.name == "LIST" else [top]
        fits = [parts for parts in map(_parts, saved) if {"theta", "beta", "vocab"} <= set(parts)]
        if len(fits) != 1:
            raise InputError(
                f"The file holds {len(fits)} stm fits. Save one with saveRDS(fit, 'fit.rds'), or "
                "write the shares and topics of another kind of model to two CSV files."
            )
        logarithms = _parts(fits[0]["beta"])["logbeta"].value
        if len(logarithms) != 1:
            raise InputError(
                "This stm fit has content covariates, so its topics differ between documents and "
                "it is not one factorization. Fit it without the content argument."
            )
        shares, topics = np.asarray(convert(fits[0]["theta"])), np.exp(convert(logarithms[0]))
        terms = list(convert(fits[0]["vocab"]))
    return Factorization(shares, np.asarray(topics), terms=terms)


def _pairs(node: Any) -> dict[str, Any]:
    """An R pair list, by name."""
    found = {}
    while node is not None and node.info.type.name == "LIST":
        symbol = node.tag.referenced_object or node.tag
        found[symbol.value.value.decode(errors="replace")] = node.value[0]
        node = node.value[1]
    return found


def _parts(node: Any) -> dict[str, Any]:
    """The elements of a named R list."""
    names = _pairs(node.attributes).get("names")
    if node.info.type.name != "VEC" or names is None:
        return {}
    pairs = zip(names.value, node.value, strict=True)
    return {(name.value or b"").decode(errors="replace"): part for name, part in pairs}
