"""``run.json``: what was asked and what came of it.

A run's identity is a mapping of named JSON values, so that a refusal can quote the one that
differs. The names are a stored format: add to them, and never rename one.
"""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, astuple, dataclass, field, replace
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from topicbounds import __version__
from topicbounds.core.errors import Caution, InputError, listing
from topicbounds.core.evidence import Evidence, Found, evidence_for
from topicbounds.core.labels import Labels
from topicbounds.core.model import Factorization, Posterior
from topicbounds.identified_set.records import Coverage
from topicbounds.identified_set.restrictions import Rule
from topicbounds.statistics.measure import Measure
from topicbounds.statistics.storage import without_prose
from topicbounds.store import format1
from topicbounds.store.files import DamagedError, damaged, fingerprint, is_unchanged, read_json

FORMAT = 2
MANIFEST = "run.json"
AUDIT = "audit"
FITTING, ONE_MODEL = "fitting", "model"  # the methods of folders that hold no ranges
Identity: TypeAlias = dict[str, Any]

_STATISTICS, _RESTRICTIONS = "statistics or their data", "restrictions"
_INSIDE = re.compile(r"\w[\w.+-]*(/\w[\w.+-]*)*")  # cannot lead out of a folder, on any system
_LISTED_FOCUS = 20  # more items in focus are recorded as a hash
_SHOWN_LENGTH = 60  # longer values, such as hashes, are only said to differ


@cache
def _versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("numpy", "scipy", "numba", "pandas")}
    return {"topicbounds": __version__, **libraries}


class NewerFormatError(InputError):
    """A later release wrote the folder."""


@dataclass(frozen=True)
class Request:
    """A run's identity, and typed access to the parts that results need."""

    identity: Mapping[str, Any]

    @property
    def method(self) -> str:
        """'fit', 'posterior' or 'prior' for exact ranges; 'sample' or 'profile' for likelihoods.

        A folder that holds no single run has another, such as 'sweep'.
        """
        return self.identity.get("method", "")

    @property
    def is_run(self) -> bool:
        return self.method in ("fit", "posterior", "prior", "sample", "profile")

    @property
    def made_fits(self) -> bool:
        """Whether the folder fitted the counts itself."""
        return "starting model" in self.identity

    @property
    def by_likelihood(self) -> bool:
        return self.method in ("sample", "profile")

    @property
    def sampler(self) -> str | None:
        """'variational', 'gibbs', or the program that fitted an imported model."""
        return self.identity.get("sampler")

    @property
    def priors(self) -> tuple[Any, Any]:
        """Alpha and eta: each a number, a list, 'learn', or None where it is unknown."""
        return self.identity.get("alpha"), self.identity.get("eta")

    @property
    def search(self) -> str:
        return self.identity["search"]

    @property
    def seed(self) -> int:
        return self.identity["search seed"]

    @property
    def loss(self) -> float:
        """The nats that a fit in the range may lose."""
        return self.identity.get("loss", np.inf)

    @property
    def statistics(self) -> Any:
        """As ``statistics.storage`` encodes them."""
        return self.identity[_STATISTICS]

    @property
    def rules(self) -> tuple[Rule, ...]:
        stored = self.identity[_RESTRICTIONS]
        return tuple(Rule(**rule | {"terms": tuple(rule["terms"])}) for rule in stored)

    @property
    def digest(self) -> str:
        return _checksum({x: _without_prose(x, self.identity[x]) for x in sorted(self.identity)})

    def has(self, part: Identity) -> bool:
        return part.items() <= self.identity.items()

    def differences(self, asked: Identity) -> list[str]:
        """How what is asked now departs from this, a phrase for each part."""
        found = []
        for name, value in _as_stored(asked).items():
            held = self.identity.get(name, value)
            if _without_prose(name, held) != _without_prose(name, value):
                short = max(len(str(held)), len(str(value))) <= _SHOWN_LENGTH
                found.append(f"{name} was {held}, now {value}" if short else f"the {name} changed")
        return found


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """A finished run, apart from the figures in its tasks' files."""

    count: int  # of draws or restarts
    tasks: tuple[str, ...]  # their files, and those of paths, without ".npz"
    n_topics: int
    found: tuple[Found, ...]  # one for each measure
    notes: tuple[str, ...] = ()
    warnings: tuple[Caution, ...] = ()
    diagnostics: Mapping[str, float] = field(default_factory=dict)  # of the fit
    groups: tuple[int, ...] = ()  # each draw's fit or chain
    rank: int | None = None
    feasible: int | None = None  # draws at which the restrictions could be met
    restarts: Coverage | None = None
    level: float = 0.95
    comparisons: tuple[str, ...] = ()
    exact_witnesses: bool = False  # as a search of the user's own declared
    own_loglik: float | None = None  # of the user's fit, from which a likelihood was climbed
    biased: bool = False  # a warning says that the posterior itself may be off the truth

    def evidence(self, label: str) -> Evidence:
        return evidence_for(label, self.exact_witnesses)

    def stored(self) -> dict[str, Any]:
        content = asdict(self) | {"advice": [each.advice for each in self.warnings]}
        content["topics"] = content.pop("n_topics")
        return {name: value for name, value in content.items() if value is not None}

    @classmethod
    def restored(cls, stored: Mapping[str, Any]) -> "Outcome":
        content: Any = {name: tuple(x) if isinstance(x, list) else x for name, x in stored.items()}
        advice = content.pop("advice")
        content["n_topics"] = content.pop("topics")
        content["found"] = tuple(Found(**each) for each in content["found"])
        content["warnings"] = tuple(
            Caution(warning.removesuffix(end).rstrip(), end)
            for warning, end in zip(content["warnings"], advice, strict=True)
        )
        if "restarts" in content:
            content["restarts"] = Coverage(**content["restarts"])
        return cls(**content)


@dataclass(frozen=True)
class Manifest:
    request: Request = field(default_factory=lambda: Request({}))
    versions: Mapping[str, str] = field(default_factory=_versions)
    outcome: Outcome | None = None  # None until the run has finished
    sections: Mapping[str, Any] = field(default_factory=dict)  # of other kinds of folder
    files: Mapping[str, str] = field(default_factory=dict)  # their checksums
    edited: bool = False  # it does not match its own checksum
    format: int = FORMAT  # that in which the folder was written
    # Never stored: the labels with all the user's columns.
    given: Labels | None = field(default=None, compare=False, repr=False)

    @classmethod
    def read(cls, folder: Path, name: str = MANIFEST) -> "Manifest":
        path = folder / name
        if not path.is_file():
            raise InputError(
                f"{folder} is not a run folder: it has no {MANIFEST}. Give the folder that a run "
                "wrote to."
            )
        content = read_json(path)
        if not (isinstance(content, dict) and isinstance(content.get("format"), int)):
            raise InputError(f"{path} was not written by topicbounds. Choose another folder.")
        if content["format"] > FORMAT:
            raise NewerFormatError(
                f"{folder} has format {content['format']}, and this release reads up to {FORMAT}. "
                "Upgrade topicbounds."
            )
        try:
            return cls._restored(content)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise damaged(path, error) from None

    @classmethod
    def _restored(cls, content: dict[str, Any]) -> "Manifest":
        unsigned, recorded = format1.has_no_checksums(content), content.pop("checksum", None)
        edited = not unsigned and recorded != _checksum(content)
        if (number := content.pop("format")) == format1.FORMAT:
            format1.complete_manifest(content)
        request, versions = Request(dict(content.pop("request"))), dict(content.pop("versions"))
        outcome = Outcome.restored(content.pop("result")) if "result" in content else None
        files = dict(content.pop("files"))
        named = (*files, *(outcome.tasks + outcome.comparisons if outcome else ()))
        sound = not outcome or not request.is_run or _agree(request, outcome)
        if not (sound and all(map(_INSIDE.fullmatch, named))):
            raise ValueError
        return cls(request, versions, outcome, content, files, edited, number)

    def changed_files(self, folder: Path) -> list[str]:
        """Those that are there, but no longer as they were written."""
        present = (name for name in self.files if (folder / name).is_file())
        changed = [name for name in present if not is_unchanged(folder / name, self.files[name])]
        return [MANIFEST] * self.edited + changed

    def require_unchanged(self, folder: Path) -> None:
        """Tables and texts are for people; a change in the rest would silently change results."""
        if changed := [x for x in self.changed_files(folder) if x.endswith((".npz", ".json"))]:
            raise DamagedError(
                f"{listing(changed)} changed after the folder was written. Repeat the command that "
                "made it to restore it."
            )

    def unfinished(self, folder: Path, what: str) -> InputError:
        if self.format == format1.FORMAT:
            return format1.refusal(folder, "", has_outcome=False)
        return InputError(f"The {what} in {folder} has not finished. Repeat its command to go on.")

    def asking(self, identity: Identity) -> "Manifest":
        return replace(self, request=Request({**self.request.identity, **_as_stored(identity)}))

    def text(self) -> str:
        content: dict[str, Any] = {"format": self.format, "versions": self.versions}
        content["request"] = self.request.identity
        if self.outcome:
            content["result"] = self.outcome.stored()
        content |= {**self.sections, "files": dict(sorted(self.files.items()))}
        return json.dumps(content | {"checksum": _checksum(content)}, indent=1) + "\n"


def is_audit(folder: Path) -> bool:
    return (folder / MANIFEST).is_file() and Manifest.read(folder).request.method == AUDIT


def _checksum(content: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()


def _agree(request: Request, outcome: Outcome) -> bool:
    """Whether a finished run has the parts that reading it relies on, of the right types."""
    labels = [label for found in outcome.found for label in astuple(found)]
    texts = (request.search, *labels, *outcome.notes, *outcome.diagnostics)
    counts = (outcome.count, outcome.n_topics, outcome.rank or 0, request.seed, *outcome.groups)
    figures = [outcome.level, request.loss, outcome.feasible or 0, *outcome.diagnostics.values()]
    figures += astuple(outcome.restarts) if outcome.restarts else ()
    return (
        all(isinstance(each, str) for each in texts)
        and all(isinstance(each, int) for each in counts)
        and all(isinstance(each, int | float) for each in figures)
        and all(isinstance(rule, Rule) for rule in request.rules)
        and 0 < outcome.level < 1
        and 0 < outcome.count <= len(outcome.tasks)
        and (request.by_likelihood or len(outcome.groups) == len(outcome.tasks))
        and len(outcome.found) == len(request.statistics) > 0
    )


def identify_counts(counts: sparse.csr_array) -> Identity:
    parts = counts.data, counts.indices, counts.indptr
    return {"counts": fingerprint(*(np.asarray(part, dtype=np.int64) for part in parts))}


def identify_fitting(sampler: str, arguments: Mapping[str, Any]) -> Identity:
    """``arguments`` are those of the sampler that affect its fits."""
    options = {name: _plain(value) for name, value in arguments.items() if name != "start"}
    return {"sampler": sampler, **options, "starting model": _plain(arguments.get("start"))}


def identify_source(source: Posterior | Factorization) -> Identity:
    if isinstance(source, Factorization):
        return {"method": "fit", "model": _plain(source)}
    settings = dict(source.settings)
    method = "prior" if source.is_prior else "posterior"
    identity = {"method": method, "sampler": settings.pop("method", "given")}
    fitted = fingerprint(*source.fits[0].arrays)
    return identity | settings | {"seed": int(source.seed), "fitted model": fitted}


def identify_search(name: str, options: Mapping[str, object], seed: int) -> Identity:
    own = {f"{name} option {option}": _plain(value) for option, value in options.items()}
    return {"search": name, **own, "search seed": int(seed)}


def identify_question(
    labels: Labels, measures: Sequence[Measure], encoded: Any, rules: Sequence[Rule]
) -> Identity:
    focus = [f"{m.name}:{m.items[item]}" for m in measures for item in m.focus]
    return {
        **identify_labels(labels),
        "focus": focus if len(focus) < _LISTED_FOCUS else fingerprint(np.array(focus)),
        _STATISTICS: encoded,
        _RESTRICTIONS: [asdict(rule) for rule in rules],
    }


def identify_labels(labels: Labels) -> Identity:
    return {"ids or terms": fingerprint(np.array(labels.documents), np.array(labels.terms))}


def _plain(value: object) -> object:
    if isinstance(value, Factorization):
        return fingerprint(value.shares, value.topics)
    if isinstance(value, np.ndarray):
        return fingerprint(value)
    return value.item() if isinstance(value, np.generic) else value


def _as_stored(identity: Identity) -> Identity:
    """Tuples become lists, and options that JSON cannot hold become the names of their types."""
    return json.loads(json.dumps(identity, default=lambda value: type(value).__name__))


def _without_prose(name: str, value: Any) -> Any:
    """Rewording a note must not stop a run from resuming."""
    if name == _RESTRICTIONS:
        return [rule | {"description": ""} for rule in value]
    return without_prose(value) if name == _STATISTICS else value
