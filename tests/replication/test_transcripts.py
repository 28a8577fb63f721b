import pandas as pd
import pytest

from replication.transcripts import read_pdf, replicate, section_turns, stemmed


def test_limits_count_turns_from_the_text_before_the_first_speaker(tmp_path):
    limits = {"FOMC1_start": 1, "FOMC1_end": 2, "FOMC2_start": 2, "FOMC2_end": "end"}
    pd.DataFrame(limits, [199001]).to_excel(tmp_path / "rules.xlsx")
    text = "Present\nMR. LEE. The economy.\nVICE CHAIRMAN KAY. Rates.\nMS. ORR. Agreed."
    turns = section_turns({"1990-01-09": text, "1990-02-09": text}, tmp_path / "rules.xlsx")
    _, sections, words = zip(*turns, strict=True)
    assert sections == (1, 2, 2)
    assert stemmed(words) == [["economi"], ["rate"], ["agre"]]


def test_words_broken_across_lines_of_a_pdf_are_whole(shared):
    text = read_pdf(shared / "data/fomc/transcripts/pdf/FOMC20000822meeting.pdf")
    assert "CHAIRMAN GREENSPAN" in text
    assert "\ufffe" not in text


@pytest.mark.slow
def test_counts_from_raw_transcripts_follow_the_authors(shared):
    rows = replicate(shared / "data/fomc", (350,))
    assert [row["meetings"] for row in rows] == [109, 109]
    assert min(row["correlation"] for row in rows) >= 0.97
