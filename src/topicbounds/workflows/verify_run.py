"""Checking a run from its stored witnesses alone. Nothing here uses the code that searched."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from topicbounds.core.arrays import Array
from topicbounds.core.errors import listing
from topicbounds.core.model import Factorization, Witness
from topicbounds.core.output import unescape
from topicbounds.core.parallel import Progress
from topicbounds.identified_set.certificates.certificate import Certificate
from topicbounds.identified_set.certificates.checking import check, check_exact, escapes
from topicbounds.identified_set.records import EXACT_WITHIN, TARGET, Record
from topicbounds.results.bounds import Bounds
from topicbounds.results.cautions import disproved
from topicbounds.results.rows import Role, describe_rows, role_of
from topicbounds.results.wording import counted
from topicbounds.statistics.measure import invariant_rows
from topicbounds.statistics.storage import encode
from topicbounds.store import format1
from topicbounds.store.delivery import RANGES, REPORT, edited_since, made_from, stale_report
from topicbounds.store.files import DamagedError
from topicbounds.store.manifest import Manifest, identify_counts, identify_labels, identify_source
from topicbounds.store.stored_run import StoredRun

_VAST = 1e6
_BLOCK = 2_000_000  # entries of the product held at a time


@dataclass
class Verification:
    """True if every check passed; ``problems`` lists those that did not."""

    witnesses: int = 0
    largest_error: float = 0.0  # in any word probability, among the exact witnesses
    approximate: int = 0
    problems: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)  # statistics that need the user's code
    exact: int = 0  # witnesses other than the draws themselves
    remarks: list[str] = field(default_factory=list)  # on what else was checked, or was not
    files: int = 0  # that match their recorded checksums
    not_checked: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    certificates: int = 0  # draws with an outer range or a breakdown level

    def __bool__(self) -> bool:
        return not self.problems

    def __str__(self) -> str:
        if self.problems:
            more = [f"... and {len(self.problems) - 12:,} more"] * (len(self.problems) > 12)
            return "\n  ".join(["FAILED", *self.problems[:12], *more, *self.warnings])
        followed = f"the ranges follow from {self.witnesses:,} stored factorizations"
        findings = {
            f"Verified: {followed}.": self.witnesses,
            "There are no witnesses to check.": not self.witnesses,
            "The exact ones reproduce their word probabilities within "
            f"{self.largest_error:.1e}.": self.exact,
            f"{counted(self.approximate, 'approximate one')} had the residual or likelihood on "
            "record.": self.approximate,
            f"The proofs in {counted(self.certificates, 'certificate')} were "
            "repeated.": self.certificates,
            f"Not recomputed, because a run holds no code: {listing(self.unchecked)}. Call the "
            "function on the witnesses.": self.unchecked,
        }
        lines = [line for line, applies in findings.items() if applies]
        lines += self.remarks
        if self.files:
            lines.append(
                f"{counted(self.files, 'file')} matched the checksums on record. Those are kept in "
                "the same folder, so they catch accidents, not forgery."
            )
        unknown = "that the stored fits came from the counts, and that no wider range exists"
        lines += (f"Not checked: {each}." for each in dict.fromkeys([*self.not_checked, unknown]))
        return "\n".join([*lines, *(f"Warning: {each}" for each in self.warnings)])

    def add_files(self, folder: Path, manifest: Manifest) -> None:
        """Compare the files that cannot be recomputed with their recorded checksums."""
        changed, edited = manifest.changed_files(folder), edited_since(folder)
        removed = [name for name in manifest.files if not (folder / name).is_file()]
        page, origin = folder / "report.html", made_from(folder)
        untied = edited is not None and not (origin or (folder / REPORT / RANGES).exists())
        skipped = {
            format1.UNCHECKED: not manifest.files,
            f"{listing(removed)}, which are no longer there": removed,
            "report.html, which has no checksum in the folder report": edited is None
            and page.exists(),
            "that the report is of these results, since it does not say": untied,
        }
        self.not_checked += [what for what, applies in skipped.items() if applies]
        self.files += len(manifest.files.keys() - {*removed, *changed})
        for name in (*changed, *(edited or ())):
            self.problems.append(f"{folder / name} has been changed since it was written.")
        if origin and not origin[0]:
            self.problems.append(f"{page} was written from other results. Write the report again.")
        self.warnings += stale_report(folder)


def verify_run(run: StoredRun, outcome: Verification, progress: Progress) -> None:
    tasks, place = run.outcome.tasks, run.path / "inputs.npz"
    try:
        outcome.problems += [f"{place}: {fault}" for fault in _check_inputs(run)]
        outcome.unchecked = [measure.name for measure in run.measures if not measure.storable]
        exact = describe_rows(run)["complete"].to_numpy()
        faults_in = _check_fits if run.request.by_likelihood else partial(_check_draw, exact=exact)
        progress("Verifying", 0, len(tasks))
        for number, task in enumerate(tasks):
            place = run.path / f"{task}.npz"
            faults = dict.fromkeys(faults_in(run, run.record(number), outcome))
            outcome.problems += [f"{place}: {fault}" for fault in faults]
            progress("Verifying", number + 1, len(tasks))
        result, place = Bounds(run), run.path
        outcome.problems += [f"{place}: {fault}" for fault in disproved(run, result.rows)]
        for name, table in result.tables().items():
            place = run.path / f"{name}.csv"
            outcome.problems += [f"{place}: {fault}" for fault in check_table(place, table)]
        for other in run.comparisons().values():
            verify_run(other, outcome, progress)
    except DamagedError as error:
        outcome.problems.append(str(error))
    except (OSError, LookupError, TypeError, ValueError) as error:  # includes a singular mixing
        outcome.problems.append(f"{place} cannot be checked: {type(error).__name__}: {error}")
    outcome.add_files(run.path, run.manifest)


def _check_inputs(run: StoredRun) -> Iterator[str]:
    if any(name not in run.inputs for name in encode(run.measures)[1]):  # named by their hashes
        yield "the statistics' data are not those that the run was made with"
    if not run.request.has(identify_labels(run.labels)):
        yield "the ids or terms are not those that the run was made with"
    if run.request.by_likelihood and not run.request.has(identify_counts(run.counts)):
        yield "the counts are not those that the run was made with"


def _check_draw(
    run: StoredRun, record: Record, outcome: Verification, exact: Array
) -> Iterator[str]:
    """``exact`` flags the rows that are said to be the whole identified set."""
    target = record.target
    model = Factorization.trusted(target.shares, target.topics, run.labels)
    if len(target.topics) != run.outcome.n_topics:
        yield "the number of topics is not the one on record"
    if run.request.method == "fit" and not run.request.has(identify_source(model)):
        yield "the model is not the one that the run was made with"
    if not _same(_values(run, target, record["estimate"]), record["estimate"]).all():
        yield "the estimates are not the statistics of the draw"
    lower, upper = ends = np.array([record["lower"], record["upper"]])
    attained, owners = np.isnan(ends), np.array([record["lower_witness"], record["upper_witness"]])
    computable = np.concatenate([np.full(len(m.items), m.storable) for m in run.measures])
    movable = ~invariant_rows(run.measures)
    labels = {run.request.search, *(x for f in run.outcome.found for x in (f.focus, f.other))}
    exact_rows = any(run.outcome.evidence(label).exact_witnesses for label in labels)
    for number, witness in [(TARGET, target), *record.witnesses()]:
        yield from _check_factors(witness)
        yield from _check_product(target, witness, record, exact_rows, outcome)
        if not all(rule.holds(witness.shares, witness.topics) for rule in run.request.rules):
            continue  # so it attains nothing; the draw itself need not meet the restrictions
        values = _values(run, witness, np.full_like(lower, np.nan))
        noise = _noise(run, witness, values)
        slack = 1e-6 * np.abs(values) + 1e-9 + noise
        if (np.isfinite(values) & np.isnan(lower + upper)).any():
            yield "a row has a witness but no range on record"
        if (((values < lower - slack) | (values > upper + slack)) & movable).any():
            yield "a stored witness lies outside the recorded range"
        agrees = _same(np.where(computable, values, ends), ends) | (np.abs(values - ends) < noise)
        attained |= (owners == number) & agrees
    for end, missed in zip(("lower end", "upper end"), (~attained).sum(axis=1), strict=True):
        if missed:
            yield f"{counted(missed, end)} not attained by the stored witness"
    yield from check_exact(model, run.measures, exact, ends)
    if "outer_lower" in record.arrays:
        certificate = Certificate.read(record.arrays)
        outcome.certificates += bool(np.isfinite(certificate.ends).any() or certificate.breakdowns)
        yield from check(certificate, target.shares, target.topics, run.measures)
        yield from escapes(run.measures, ends, certificate.ends)


def _check_product(
    target: Witness, witness: Witness, record: Record, exact: bool, outcome: Verification
) -> Iterator[str]:
    outcome.witnesses += 1
    if witness is target:
        return
    largest = total = 0.0
    step = max(1, _BLOCK // target.topics.shape[1])
    for first in range(0, len(target.shares), step):
        rows = slice(first, first + step)
        gaps = np.abs(witness.shares[rows] @ witness.topics - target.shares[rows] @ target.topics)
        largest, total = max(largest, np.nan_to_num(gaps.max(), nan=np.inf)), total + gaps.sum()
    if exact or witness.mixing is not None:
        outcome.exact += 1
        outcome.largest_error = max(outcome.largest_error, float(largest))
        if largest > EXACT_WITHIN:
            yield f"a witness misses the word probabilities by {largest:.2g}"
    else:
        outcome.approximate += 1
        accepted = record.attempts["residual"][record.attempts["accepted"] == 1]
        if not _same(accepted, total / 2 / len(target.shares)).any():
            yield "a restart's residual is not on record"


def _check_fits(run: StoredRun, record: Record, outcome: Verification) -> Iterator[str]:
    if len(record.arrays.get("witness_shares", ())) != len(record["values"]):
        yield "some values have no witness"
    for number, witness in record.witnesses():
        outcome.witnesses, outcome.approximate = outcome.witnesses + 1, outcome.approximate + 1
        yield from _check_factors(witness)
        recorded = record["values"][number]
        if not _same(_values(run, witness, recorded), recorded).all():
            yield "the values are not the statistics of their witness"
        loglik = _loglik(run.counts, witness)
        if not abs(loglik - record.attempts["loglik"][number]) <= 1e-10 * abs(loglik) + 1e-6:
            yield f"a witness has log-likelihood {loglik:,.3f}, which is not the one on record"


def _loglik(counts: sparse.csr_array, witness: Witness) -> float:
    cells, by_term, total = counts.tocoo(), np.ascontiguousarray(witness.topics.T), 0.0
    step = max(1, _BLOCK // len(witness.topics))
    for first in range(0, cells.nnz, step):
        part = slice(first, first + step)
        chances = np.einsum("nk,nk->n", witness.shares[cells.row[part]], by_term[cells.col[part]])
        total += cells.data[part] @ np.log(chances)
    return float(total)


def _check_factors(witness: Witness) -> Iterator[str]:
    for factor in witness.shares, witness.topics:
        if not (factor.min() >= 0 and np.abs(factor.sum(axis=1) - 1).max() <= 1e-9):
            yield "a witness's rows are not probabilities"


def _values(run: StoredRun, witness: Witness, otherwise: Array) -> Array:
    """Every row's value; rows that need the user's code keep those in ``otherwise``."""
    values = otherwise.copy()
    for measure in run.measures:
        if measure.storable:
            own = slice(first := run.offsets[measure.key], first + len(measure.items))
            values[own] = measure.values(witness.shares, witness.topics)
    return values


def _noise(run: StoredRun, witness: Witness, values: Array) -> Array:
    """How far machines can differ on a vast t, whose standard error is little but rounding."""
    noise = np.zeros(len(values))
    for measure in run.measures:
        own = slice(first := run.offsets[measure.key], first + len(measure.items))
        if role_of(measure) is Role.T and (vast := np.abs(values[own]) > _VAST).any():
            rounding = measure.rounding(witness.shares, witness.topics)
            noise[own] = np.where(vast, rounding * np.abs(values[own]), 0)
    return noise


def check_table(path: Path, expected: pd.DataFrame, ignored: Sequence[str] = ()) -> Iterator[str]:
    stored = pd.read_csv(path, dtype=str, keep_default_na=False)
    required = expected.columns[expected.notna().any()]  # a later release may add blank ones
    if len(stored) != len(expected) or not set(required) <= set(stored) <= set(expected):
        yield "rows or columns were added or removed"
        return
    for name in expected.columns.intersection(stored.columns).difference(ignored, sort=False):
        if pd.api.types.is_bool_dtype(expected[name]):
            agree = (stored[name] == expected[name].astype("string").fillna("")).to_numpy()
        elif pd.api.types.is_numeric_dtype(expected[name]):
            figures = stored[name].replace("", "nan").astype(float)
            agree = _same(figures.to_numpy(), expected[name].to_numpy(dtype=float))
        else:
            agree = (stored[name].map(unescape) == expected[name]).to_numpy()
        for row in np.flatnonzero(~agree)[:3]:
            where = " ".join(str(expected[x][row]) for x in ("statistic", "item") if x in expected)
            yield (
                f"{name} of {where or f'row {row + 1}'} is {stored[name][row] or 'blank'}, but the "
                f"witnesses give {expected[name][row]}"
            )


def _same(first: Array, second: Array | float) -> Array:
    """Equal but for rounding, which differs between machines."""
    return np.isclose(first, second, rtol=1e-8, atol=1e-13, equal_nan=True)
