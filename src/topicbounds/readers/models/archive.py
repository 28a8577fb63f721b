"""Our own model file: a .npz archive of shares, topics and their names."""

from dataclasses import replace
from pathlib import Path

from topicbounds.core.errors import InputError, listing
from topicbounds.core.model import Factorization
from topicbounds.core.pairing import is_numbering
from topicbounds.readers.matrices import read_arrays


def read_archive(path: str | Path) -> Factorization:
    arrays = read_arrays(path)
    if not {"shares", "topics"} <= set(arrays):
        raise InputError(
            "A model file needs the arrays 'shares' and 'topics', but this has "
            f"{listing(filter(None, arrays)) or 'one unnamed array'}. Save it with "
            "np.savez(path, shares=..., topics=...)."
        )
    for name in ("documents", "terms"):
        if name in arrays and arrays[name].ndim != 1:
            raise InputError(
                f"The array {name!r} must be a list of strings, not Python objects, which are "
                f"never unpickled. Save it as np.array({name}, dtype=str)."
            )
    documents, terms = (arrays[n].tolist() if n in arrays else None for n in ("documents", "terms"))
    model = Factorization(arrays["shares"], arrays["topics"], documents, terms)
    model.labels = replace(
        model.labels,
        positional=model.documents[0] == "0" and is_numbering(model.documents),
        language=str(arrays.get("language", "")) or None,
        counting=str(arrays.get("text_settings", "")) or None,
    )
    return model
