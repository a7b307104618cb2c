from collections import Counter

import pytest

from fyke.core.errors import DataError
from fyke.samplesheet.sheet import read_sample_sheet

PRIMERS = "ACACCGCCCGTCACTCT CTTCCGGTACACTTACCATG"
HEADED = "experiment,sample,sample_tag,forward_primer,reverse_primer\n"
HEADED += f"e,s,acgt,{PRIMERS.replace(' ', ',')}\n"

REAL_FILES = {
    "formats/ngsfilter/eDNAFlow_pe_bc_1.txt": (9, "F18_280", "ATATCTAC:TAGATATG"),
    "formats/ngsfilter/eDNAFlow_se_bc_2.txt": (10, "E19_4", "AGCGAGTC:TAGATGAG"),
    "formats/ngsfilter/mathon_real_teleo.txt": (180, "SPY181154_01", "AGACGAAC:AGACGAAC"),
    "formats/ngsfilter/mathon_simulated_teleo.txt": (348, "S1-01", "AACAAGCC:AACAAGCC"),
    "formats/ngsfilter/metabaR_GWM-768.txt": (384, "H20-As_r1", "ACAGCACA:ACACACAC"),
    "formats/ngsfilter/mjolnir_ULO4.tsv": (33, "ULO4_sample_001", "GGAATGAG:GGAATGAG"),
    "formats/ngsfilter/obitools4_samples_extra.csv": (4, "13a_F730603", "AATTAAC:AATTAAC"),
    "formats/ngsfilter/obitools4_samples_with_indels.csv": (4, "13a_F730603", "AATTAAC:AATTAAC"),
    "formats/ngsfilter/rainbow_bridge_demuxed.tsv": (1, "V9_18S", ":"),
    "formats/ngsfilter/tele02_fishislands_lib1.tsv": (76, "1ALV231.1S", "AAAAAAAA:AAAAAAAA"),
    "wolf/wolf_diet_ngsfilter.txt": (4, "29a_F260619", "GCCTCCT:GCCTCCT"),
    "wolf/wolf_diet_ngsfilter.csv": (4, "29a_F260619", "GCCTCCT:GCCTCCT"),
    "wolf/wolf_diet_ngsfilter.with_params.csv": (4, "29a_F260619", "GCCTCCT:GCCTCCT"),
    "coi-leray/ngsfilter_ULO1.tsv": (30, "ULO1_sample_006", "GGATGATC:GGATGATC"),
}


@pytest.fixture
def read_tag_file(tmp_path):
    def read_tag_file(file):
        if isinstance(file, str):
            (tmp_path / "tags.txt").write_text(file)
            file = tmp_path / "tags.txt"
        (tmp_path / "reads.fq").touch()
        return read_sample_sheet(file, [tmp_path / "reads.fq"])

    return read_tag_file


def get_tags(sample_sheet):
    (library,) = sample_sheet.libraries
    return {each.pcr: f"{each.forward_tag}:{each.reverse_tag}" for each in library.tag_pairs}


@pytest.mark.parametrize("name", REAL_FILES)
def test_real_tag_file_loads(read_tag_file, data, name):
    count, pcr, pair = REAL_FILES[name]
    actual = get_tags(read_tag_file(data / name))
    assert (len(actual), actual[pcr]) == (count, pair)


def test_real_metabar_controls_are_controls(read_tag_file, data):
    sample_sheet = read_tag_file(data / "formats/ngsfilter/metabaR_GWM-768.txt")
    assert Counter(pcr.control for pcr in sample_sheet.pcrs) == {
        "": 256,
        "negative": 96,
        "positive": 32,
    }


@pytest.mark.parametrize("separator", [" ", "   ", "\t", "\t\t", ",", ";"])
def test_single_tag_is_on_both_primers_and_a_dash_is_none(read_tag_file, separator):
    text = f"Run\n# a note\ne a acgt {PRIMERS} F\n\ne b ttaa:- {PRIMERS}\ne c cc:gg {PRIMERS} F @\n"
    assert get_tags(read_tag_file(text.replace(" ", separator))) == {
        "a": "ACGT:ACGT",
        "b": "TTAA:",
        "c": "CC:GG",
    }


def test_sample_named_like_a_column_is_no_header(read_tag_file):
    assert list(get_tags(read_tag_file(f"e R1 acgt {PRIMERS}".replace(" ", "\t")))) == ["R1"]


def test_annotations_become_columns(read_tag_file):
    (pcr,) = read_tag_file(
        f"e s acgt {PRIMERS} F @ region=Upper river; control=negative; well=A1;"
    ).pcrs
    assert (pcr.region, pcr.control) == ("Upper river", "negative")
    assert pcr.others == {"experiment": "e", "well": "A1"}


def test_commented_row_of_an_obitools4_file_is_left_out(read_tag_file):
    assert get_tags(read_tag_file(f"@param,spacer,0\n{HEADED}#e,t,ttaa,a,c\n")) == {
        "s": "ACGT:ACGT"
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"@param,forward_spacer,two\n{HEADED}", "row 1: the spacer 'two' is not a number"),
        (f"e a acgt {PRIMERS}\ne b {PRIMERS}\n", "row 2: this is neither"),
        (f"e a acgt {PRIMERS}\n\ne b acgt {PRIMERS}\n", "row 3, .* also those of row 1"),
        (f"e a acgtac fwd rev\ne b ttaa {PRIMERS}\n", "row 1: this is neither"),
        (f"e a acgt X{PRIMERS}\ne b ttaa {PRIMERS}\n", "row 1, column forward_primer"),
    ],
)
def test_unusable_tag_file_is_rejected_with_the_cause(read_tag_file, text, message):
    with pytest.raises(DataError, match=message):
        read_tag_file(text)


@pytest.mark.parametrize(
    ("parameters", "expected"),
    [
        ("spacer,0", (None, None)),
        ("tag_delimiter,a", (None, None)),
        ("spacer,3", (3, 3)),
        ("reverse_spacer,2,,", (None, 2)),
        (f"spacer,1\n@param,spacer,{PRIMERS.split()[0].lower()},4", (4, 1)),
    ],
)
def test_obitools4_spacers_give_the_linker_lengths(read_tag_file, parameters, expected):
    (library,) = read_tag_file(f"@param,{parameters}\n{HEADED}").libraries
    assert library.tag_pairs[0].linker_lengths == expected


def test_unrelated_primer_pairs_are_markers(read_tag_file):
    pairs = {
        "run": [PRIMERS, "ACTGGGATTAGATACCCC TAGAACAGGCTCCTCTAG"],
        "plants": ["GGGCAATCCTGAGCCAA CCATTGAGTCTCTGCACCTATC"],
        "a/b": ["GTGYCAGCMGCCGCGGTAA GGACTACNVGGGTWTCTAAT"],
    }
    text = "".join(f"{name} s acgt {pair}\n" for name in pairs for pair in pairs[name])
    markers = {pcr.marker for pcr in read_tag_file(text).pcrs}
    assert markers == {"teleo", "12S-V5", "plants", "GTGYCAGC-GGACTACN"}


def test_real_variants_of_one_primer_are_one_marker(read_tag_file, data):
    sample_sheet = read_tag_file(data / "formats/ngsfilter/eDNAFlow_se_bc_2.txt")
    assert {pcr.marker for pcr in sample_sheet.pcrs} == {""}
