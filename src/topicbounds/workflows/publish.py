"""A copy of a result for publication: no unused column, no path and, on request, no id."""

import json
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from topicbounds.core.arrays import Array
from topicbounds.core.errors import Caution, InputError, listing
from topicbounds.core.labels import Labels
from topicbounds.core.metadata.parsing import as_text
from topicbounds.core.output import require_new, unescape, write_csv
from topicbounds.core.pairing import find_ids, is_numbering
from topicbounds.core.parallel import Progress
from topicbounds.results.audit import read_audit
from topicbounds.results.bounds import read_run
from topicbounds.results.summary import as_text as summary_text
from topicbounds.results.sweeps import Sweep, stored_settings
from topicbounds.statistics.storage import decode, with_texts_changed
from topicbounds.store import format1
from topicbounds.store.files import checksum, read_arrays, read_json, write_arrays, write_text
from topicbounds.store.folder import Files, own_files, write_manifest
from topicbounds.store.inputs import INPUTS, StoredInputs, write_inputs
from topicbounds.store.manifest import AUDIT, FITTING, ONE_MODEL, Manifest, identify_question
from topicbounds.store.privacy import columns_used, public_labels, requoted, reworded_notes
from topicbounds.store.sources import METADATA
from topicbounds.store.stored_run import StoredRun
from topicbounds.store.topic_labels import LABELS
from topicbounds.workflows.verify import verify

_PIECE = re.compile(r"(.*?)(#\d+)?", re.S)
_TEXT_FILE = re.compile(r"\.(pdf|txt|text|md)\b", re.I)  # in a folder of texts, its name is the id
_VERBATIM = ("name", "formula", "where", "statistic")  # what these quote is no id
_ID_TABLES = {"shares.csv": None, "sweep.csv": "item", "anchored.csv": "item"}  # None: the first


def copy_for_publication(folder: Path, out: Path, number_ids: bool, progress: Progress) -> None:
    """``out`` appears only once it is whole and has been verified. It has no plots or report."""
    if Manifest.read(folder).request.method in (FITTING, ONE_MODEL):
        raise InputError(
            f"{folder} holds a fit, which is your workspace and has no result to publish. Give the "
            "folder of an audit, a run or a sweep."
        )
    require_new(out, see="--out")
    out.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(".partial", ".", out.parent) as scratch:
        _copy(folder, stage := Path(scratch, "copy"), number_ids)
        if problems := verify(stage, progress=progress).problems:
            raise InputError(
                f"{folder} does not verify, so nothing was published: "
                f"{problems[0].replace(str(stage.absolute()), str(folder)).rstrip('.')}. Make the "
                "result again in a new folder."
            )
        stage.rename(out)


def _copy(folder: Path, out: Path, number_ids: bool) -> None:
    manifest = Manifest.read(folder)
    method, names = manifest.request.method, own_files(folder, manifest.request)
    if not (manifest.outcome or "sweep.csv" in names):
        raise manifest.unfinished(folder, "work")
    if changed := manifest.changed_files(folder):  # new checksums would hide that
        raise InputError(
            f"In {folder}, {listing(changed)} changed after it was written, so it cannot be "
            "published. Restore that, or make the result again in a new folder."
        )
    inner = list(
        manifest.outcome.comparisons if manifest.outcome else stored_settings(folder).index
    )
    for name in inner:
        _copy(folder / "comparisons" / name, out / "comparisons" / name, number_ids)
    # A sweep has no inputs of its own, and its runs all have the same.
    asking = folder if manifest.outcome else folder / "comparisons" / inner[0]
    cleaner = _Cleaner(asking, number_ids)
    for name in names:
        if not name.endswith(".png") and name not in (INPUTS, METADATA):
            cleaner.copy(folder, out, name)
    if manifest.outcome:
        if labelled := StoredRun(folder, manifest).topic_names:
            write_csv(pd.DataFrame(labelled.items(), columns=["topic", "label"]), out / LABELS)
        manifest = cleaner.write_inputs(folder, out, manifest)
    checksums = {name: checksum(out / name) for name in own_files(out, manifest.request)}
    manifest = write_manifest(out, replace(manifest, files=checksums))
    if manifest.outcome:
        result = (read_audit if method == AUDIT else read_run)(out)
        tables: Files = {f"{name}.csv": table for name, table in result.tables().items()}
        write_manifest(out, manifest, {**tables, "summary.txt": f"{result.summary()}\n"})
    elif "summary.txt" in names:
        runs = [read_run(out / "comparisons" / name) for name in inner]
        sweep = Sweep(stored_settings(out).reset_index(drop=True), runs)
        write_manifest(out, manifest, {"summary.txt": f"{summary_text(sweep.summary())}\n"})


class _Cleaner:
    """Takes what must not be published out of the texts, tables and arrays of one run or audit."""

    def __init__(self, folder: Path, number_ids: bool) -> None:
        manifest, inputs = Manifest.read(folder), StoredInputs(folder)
        labels, notes = inputs.labels(), manifest.outcome.notes if manifest.outcome else ()
        labels = replace(labels, notes=tuple(dict.fromkeys((*labels.notes, *notes))))
        measures = StoredRun(folder, manifest).measures
        used = columns_used(measures, labels.metadata)
        everything = manifest.format == format1.FORMAT  # later folders hold only what they need
        public, reworded = public_labels(labels, used if everything else list(labels.metadata))
        numbers = _numbers(labels) if number_ids else {}  # for each id; empty if they stay
        if numbers:
            for each in (x for x in measures if not (x.storable or x.per_document)):
                if any(item in numbers and not item.isdecimal() for item in each.items):
                    raise _shown(f"The function {each.name!r} has ids as its items")
            known = {*labels.terms, *map(str, public.metadata.columns)}
            for note in labels.notes:  # they also name rows and files that are no documents
                new = "" if _TEXT_FILE.search(note) else reworded.get(note, note)
                reworded[note] = requoted(new, lambda x: numbers.get(x, x if x in known else "..."))
            public = _numbered(public, numbers, used)
        self.documents, self.numbers, self.reworded = labels.documents, numbers, reworded
        self.public = replace(public, notes=reworded_notes(labels.notes, reworded))
        self.per_document = [each.name for each in measures if each.per_document]

    def text(self, text: str) -> str:
        if text in self.reworded:
            return self.reworded[text]
        # A group's name is its values, with spaces between them.
        return requoted(text, lambda x: self.numbers.get(x) or " ".join(map(self.id, x.split(" "))))

    def id(self, name: str) -> str:
        return self.numbers.get(name, name)

    def texts(self, texts: Sequence[str]) -> list[str]:
        if tuple(texts) == self.documents:
            return list(self.public.documents)
        return [self.text(each) for each in texts if self.reworded.get(each) != ""]

    def json(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: x if key in _VERBATIM else self.json(x) for key, x in value.items()}
        if isinstance(value, list):
            plain = all(isinstance(each, str) for each in value)
            return self.texts(value) if plain else list(map(self.json, value))
        return self.text(value) if isinstance(value, str) else value

    def copy(self, folder: Path, out: Path, name: str) -> None:
        source, target = folder / name, out / name
        target.parent.mkdir(parents=True, exist_ok=True)
        if name.endswith(".json"):
            write_text(target, json.dumps(self.json(read_json(source)), indent=1) + "\n")
        elif name in _ID_TABLES and self.numbers:
            self._copy_table(source, target, _ID_TABLES[name])
        elif name.endswith(".npz") and "/" not in name and self.numbers:
            write_arrays(target, {key: self._array(x) for key, x in read_arrays(source).items()})
        else:
            shutil.copyfile(source, target)

    def _array(self, array: Array) -> Array:
        are_ids = array.dtype.kind == "U" and array.tolist() == list(self.documents)
        return np.array(self.public.documents) if are_ids else array

    def _copy_table(self, source: Path, target: Path, column: str | None) -> None:
        table = pd.read_csv(source, dtype=str, keep_default_na=False).map(unescape)
        if "warnings" in table:
            table["warnings"] = table["warnings"].map(self.text)
        rows = pd.Series(True, table.index)
        if column is not None:  # a regressor or a group may be called as a document is
            rows = table["statistic"].isin(self.per_document)
        column = column or table.columns[0]
        table.loc[rows, column] = table.loc[rows, column].map(self.id)
        write_csv(table, target)

    def write_inputs(self, folder: Path, out: Path, manifest: Manifest) -> Manifest:
        """The manifest that goes with them."""
        request, outcome = manifest.request, manifest.outcome
        assert outcome is not None
        encoded, arrays = with_texts_changed(
            request.statistics, StoredInputs(folder).arrays, self.json, self._array
        )
        write_inputs(out, self.public, arrays)
        rules = list(request.rules)
        for at, rule in enumerate(rules):  # a bound on a share names its document
            name = self.documents[rule.document]
            text = rule.description.replace(f" in {name} from ", f" in {self.id(name)} from ")
            rules[at] = replace(rule, description=text)
        question = identify_question(self.public, decode(encoded, arrays), encoded, rules)
        warnings = tuple(Caution(self.text(x.fact), self.text(x.advice)) for x in outcome.warnings)
        return replace(
            manifest.asking(question),
            outcome=replace(outcome, notes=tuple(self.texts(outcome.notes)), warnings=warnings),
            sections=self.json(dict(manifest.sections)),
        )


def _shown(fact: str) -> InputError:
    remedy = "Publish the result with its ids."
    return InputError(f"{fact}, so they cannot be replaced. {remedy}", see="--number-ids")


def _numbers(labels: Labels) -> dict[str, str]:
    """From 1, in the documents' order. The pieces of a split text keep their own numbers."""
    parts = {x: _PIECE.fullmatch(x).groups("") for x in (*labels.documents, *labels.dropped)}  # type: ignore[union-attr]
    if not all(piece for _, piece in parts.values()):
        parts = {name: (name, "") for name in parts}
    wholes = list(dict.fromkeys(whole for whole, _ in parts.values()))
    if labels.positional or is_numbering(wholes):
        return {}
    numbers = {whole: str(number) for number, whole in enumerate(wholes, start=1)}
    return numbers | {name: numbers[whole] + piece for name, (whole, piece) in parts.items()}


def _numbered(labels: Labels, numbers: Mapping[str, str], used: Mapping[str, bool]) -> Labels:
    """Columns that repeat the ids get the numbers too. The sources could no longer be joined."""
    documents, ids = tuple(numbers[each] for each in labels.documents), list(numbers)
    frame = labels.metadata.set_axis(list(documents))
    for name, values in labels.metadata.items():
        codes, levels = pd.factorize(values.map(as_text))
        found = [numbers[ids[at]] if at >= 0 else "" for at in find_ids(list(levels), ids)]
        cells = [found[code] for code in codes]
        if all(x in (own, own.partition("#")[0]) for x, own in zip(cells, documents, strict=True)):
            if used.get(str(name)):
                raise _shown(f"The column {name!r} holds the ids, and the results show its values")
            frame[name] = cells
    dropped = tuple(numbers[each] for each in labels.dropped)
    return replace(labels, documents=documents, dropped=dropped, metadata=frame, sources=())
