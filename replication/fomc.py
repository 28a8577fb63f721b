"""The authors' counts and covariates, from a folder or from their repository."""

from pathlib import Path
from urllib.parse import quote

import pandas as pd
import pooch

import topicbounds as tb

SECTIONS = (1, 2)
REPOSITORY = (
    "https://raw.githubusercontent.com/BarryKeee/Robust-Text-Analysis-Replication/"
    "7ba075c4420525d41fbe06f12341861b242c9957/"
)
_MATRICES = "preprocessing/term-document matrix"
ORIGINALS = {
    f"{_MATRICES}/FOMC1_meeting_matrix_onlyTF.xlsx": (
        "84d2cc96699d0389bd36ae2cac079cfcfd769a9fd667017aed70d91152010ea1"
    ),
    f"{_MATRICES}/FOMC2_meeting_matrix_onlyTF.xlsx": (
        "8f8637aa380478a268e8873cf6ae440b478da940c755a4d50d31746c9558df16"
    ),
    f"{_MATRICES}/FOMC1_dictionary_meeting_onlyTF.xlsx": (
        "921e3275bc7bbc1907033008f3250b1aa1365beb2ff9d6fffad794a6e30c06b8"
    ),
    f"{_MATRICES}/FOMC2_dictionary_meeting_onlyTF.xlsx": (
        "b4d05fde696631f493935c52febb38c41bfcbc81a8cdc37f2eef5a0083104b16"
    ),
    "empirical_analysis/covariates.csv": (
        "2cfcd1a70db8f480f9e70c21d7975a9d32ebf056a6a894981fa5ec5190c48d0e"
    ),
}
COLUMNS = {
    "Dates": "meeting",
    "Transparency": "transparency",
    "Recession": "recession",
    "EPU": "epu",
    "Twoday": "two_day",
    "PhDs": "phds",
    "Num_Stems_FOMC1": "stems_fomc1",
    "Num_Stems_FOMC2": "stems_fomc2",
}


def fetch(folder: Path, repository: str = REPOSITORY, hashes: dict[str, str] = ORIGINALS) -> None:
    """Download those of the pinned files that ``folder/originals`` lacks, and check them."""
    for path, sha256 in hashes.items():
        url = repository + quote(path)
        try:
            pooch.retrieve(url, f"sha256:{sha256}", Path(path).name, folder / "originals")
        except (OSError, ValueError) as error:
            raise tb.InputError(
                f"Could not fetch {url}: {error}\nTry again, or give a local copy with --data."
            ) from None


def read_sections(folder: Path) -> dict[int, tb.Corpus]:
    """Both sections, from count tables if the folder has them, or else from ``originals/``."""
    if (folder / "fomc1_counts.csv").exists():
        return {
            section: tb.read_counts(
                folder / f"fomc{section}_counts.csv", metadata=folder / "covariates.csv"
            )
            for section in SECTIONS
        }
    for path, sha256 in ORIGINALS.items():
        original = folder / "originals" / Path(path).name
        if not original.is_file() or pooch.file_hash(original) != sha256:
            raise tb.InputError(
                f"{folder} has no fomc1_counts.csv, and {original} is missing or is not the "
                "pinned file. Give another folder, or leave out --data to download the files."
            )
    return {section: read_original(folder / "originals", section) for section in SECTIONS}


def read_original(folder: Path, section: int) -> tb.Corpus:
    """The matrix has a numbered row a term, and a column for each row of the covariates."""
    matrix, dictionary = (
        pd.read_excel(folder / f"FOMC{section}_{name}_onlyTF.xlsx", index_col=0, na_filter=False)
        for name in ("meeting_matrix", "dictionary_meeting")
    )
    terms = pd.Series(dictionary.index, index=dictionary.iloc[:, 0])[matrix.index]
    covariates = pd.read_csv(folder / "covariates.csv").rename(columns=COLUMNS)
    dates = pd.to_datetime(covariates["meeting"], format="%d-%b-%y").dt.strftime("%Y-%m-%d")
    return tb.Corpus(matrix.to_numpy().T, dates, terms, covariates.assign(meeting=dates))
