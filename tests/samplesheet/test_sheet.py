import itertools
import random
import subprocess
import sys

import pytest
import yaml

from fyke.core.errors import DataError, UsageError
from fyke.samplesheet.columns import COLUMNS
from fyke.samplesheet.design import Lane, Primers, TagPair, make_pcr_labels
from fyke.samplesheet.sheet import read_sample_sheet
from helpers.environment import ROOT
from helpers.fastq import INSERT, make_amplicon, make_read_pair, write_lane

F, R = "ACACCGCCCGTCACTCT", "CTTCCGGTACACTTACCATG"
TAGGED = "sample,r1,forward_tag,reverse_tag,forward_primer,reverse_primer"


@pytest.fixture
def read_lines(tmp_path):
    """Read a sheet of the given lines, after creating each FASTQ file not named "missing"."""

    def read_lines(*lines, reads=()):
        for name in {*",".join(lines).split(","), *reads}:
            if name.endswith(".fq") and "missing" not in name:
                (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
                (tmp_path / name).touch()
        (tmp_path / "sheet.csv").write_text("\n".join(lines), encoding="utf-8")
        return read_sample_sheet(tmp_path / "sheet.csv", [tmp_path / name for name in reads])

    return read_lines


def make_tagged_lines(*pairs):
    return [TAGGED, *(f"s{index},a.fq,{pair},{F},{R}" for index, pair in enumerate(pairs))]


def get_library_names(sample_sheet):
    return [library.name for library in sample_sheet.libraries]


def test_every_column_is_parsed(read_lines, tmp_path):
    sample_sheet = read_lines(
        f"{TAGGED},r2,pcr,marker,control,site,region,latitude,longitude,Depth (m)",
        f"001,it's a_R1.fq,acgt,TTG,{F},{R},it's a_R2.fq,p,12S,Negative,a/b,NA,\"3,5\",-54,07",
    )
    (library,), (pcr,) = sample_sheet.libraries, sample_sheet.pcrs
    assert library.lanes == (Lane(tmp_path / "it's a_R1.fq", tmp_path / "it's a_R2.fq"),)
    assert library.tag_pairs == (TagPair("p", Primers(F, R), "ACGT", "TTG"),)
    assert (pcr.library, pcr.name, pcr.sample, pcr.marker) == ("it's a", "p", "001", "12S")
    assert (pcr.control, pcr.site, pcr.region) == ("negative", "a/b", "NA")
    assert (pcr.latitude, pcr.longitude, pcr.others) == (3.5, -54, {"Depth (m)": "07"})


def test_sample_names_are_kept_unchanged(read_lines):
    samples = ["#2", "001", "1e5", "A-1", "NA", "Río Negro", "a/b"]
    sample_sheet = read_lines(
        "sample,r1", *(f"{name},{index}.fq" for index, name in enumerate(samples))
    )
    assert [(pcr.sample, pcr.name) for pcr in sample_sheet.pcrs] == [
        (name, name) for name in samples
    ]
    assert sample_sheet.libraries[0].tag_pairs[0].primers == Primers("", "")


def test_inosine_and_primers_as_suppliers_write_them(read_lines):
    sample_sheet = read_lines(TAGGED, f"s,a.fq,NA,-,5'-GGI ACI GGW TGA-3',{R.lower()}")
    assert sample_sheet.libraries[0].tag_pairs == (TagPair("s", Primers("GGNACNGGWTGA", R)),)


def test_one_tag_and_tags_of_mixed_lengths_share_a_library(read_lines):
    (library,) = read_lines(*make_tagged_lines("AACC,GGTT", "AAGGT,GGTT", "TTTA,")).libraries
    tags = [(each.forward_tag, each.reverse_tag) for each in library.tag_pairs]
    assert tags == [("AACC", "GGTT"), ("AAGGT", "GGTT"), ("TTTA", "")]


def test_repeated_names_across_runs_stay_apart(read_lines):
    sample_sheet = read_lines(
        "sample,r1,control", "b,one/x.fq,blank", "b,two/x.fq,blank", "c,two/y.fq,"
    )
    assert get_library_names(sample_sheet) == ["one_x", "two_x", "y"]
    assert make_pcr_labels(list(sample_sheet.pcrs)) == ["one_x/b", "two_x/b", "c"]


def test_libraries_are_named_after_their_files(read_lines):
    pairs = ["H03_1.fq,H03_2.fq", "H03_1_1.fq,H03_1_2.fq", "w_F.fq,w_R.fq", "x_R1_001.fq,", "x.fq,"]
    sample_sheet = read_lines("sample,r1,r2", *(f"s,{pair}" for pair in pairs))
    assert get_library_names(sample_sheet) == ["H03", "H03_1", "w", "x.fq", "x_R1_001.fq"]


def test_lanes_of_a_named_library_are_joined(read_lines):
    rows = [
        f"{row.replace('a.fq', f'{n}.fq')},L,{n}"
        for n in "21"
        for row in make_tagged_lines("AA,", "CC,")[1:]
    ]
    sample_sheet = read_lines(f"{TAGGED},library,lane", *rows)
    assert [lane.r1.name for lane in sample_sheet.libraries[0].lanes] == ["1.fq", "2.fq"]
    assert [(pcr.library, pcr.others) for pcr in sample_sheet.pcrs] == [("L", {"lane": "1; 2"})] * 2
    with pytest.raises(DataError, match="List the same PCRs for each lane"):
        read_lines(f"{TAGGED},library,lane", *rows[1:])


def test_per_sample_files_listed_under_their_run_stay_apart(read_lines):
    assert get_library_names(read_lines("sample,r1,library", "a,a.fq,run", "b,b.fq,run")) == [
        "run_a",
        "run_b",
    ]


def test_unnamed_replicates_and_markers_get_names_of_their_own(read_lines):
    sample_sheet = read_lines(
        f"{TAGGED},marker",
        f"s,a.fq,AA,CC,{F},{R},12S",
        f"s,a.fq,GG,CC,{F},{R},12S",
        f"t,a.fq,TT,CC,{F},{R},12S",
        f"t,a.fq,TT,CC,{F[::-1]},{R[::-1]},COI",
    )
    assert [pcr.name for pcr in sample_sheet.pcrs] == ["s_AA-CC", "s_GG-CC", "t_12S", "t_COI"]


def test_a_location_written_once_applies_to_all_replicates(read_lines):
    sample_sheet = read_lines("sample,r1,region,lat,lon", "s,a.fq,,,", "s,b.fq,north,0,2")
    assert {(pcr.region, pcr.latitude) for pcr in sample_sheet.pcrs} == {("north", 0)}


def test_names_pasted_from_a_mac_or_regions_in_another_case_are_the_same(read_lines):
    rows = ["Río,a.fq,North", "Ri\u0301o,b.fq,north", "Río,c.fq,North", "río,d.fq,NORTH"]
    sample_sheet = read_lines("sample,r1,region", *rows)
    assert [pcr.sample for pcr in sample_sheet.pcrs] == ["Río", "Río", "Río", "río"]
    assert {pcr.region for pcr in sample_sheet.pcrs} == {"North"}


@pytest.mark.parametrize(
    "cells",
    ["4.47 S;53.25 E", "4,47°s;53,25°e", "S 4° 28.2';E 53° 15'", "4°28\u203212\u2033S;53 15 00 E"],
)
def test_coordinates_in_degrees_minutes_and_seconds(read_lines, tmp_path, cells):
    (tmp_path / "a.fq").touch()
    (pcr,) = read_lines("sample;r1;lat;lon", f"s;a.fq;{cells}").pcrs
    assert (pcr.latitude, pcr.longitude) == (-4.47, 53.25)


def test_primers_that_are_on_the_reads_but_not_in_the_sheet(read_lines, tmp_path):
    write_lane(tmp_path, [make_read_pair(make_amplicon())] * 20, "raw")
    write_lane(tmp_path, [(INSERT, INSERT)] * 20, "trimmed")
    with pytest.raises(DataError, match=f"raw_R1.fastq.gz holds those of teleo.*{F}.*{R}"):
        read_lines("sample,r1,r2", "s,raw_R1.fastq.gz,raw_R2.fastq.gz")
    assert read_lines("sample,r1,r2", "s,trimmed_R1.fastq.gz,trimmed_R2.fastq.gz").pcrs
    assert read_lines("sample,r1,forward_primer,reverse_primer", "s,raw_R1.fastq.gz,none,none").pcrs


def test_a_link_to_a_file_is_that_file(read_lines, tmp_path):
    (tmp_path / "link.fastq").symlink_to("a.fq")
    with pytest.raises(DataError, match="share their reads"):
        read_lines("sample,r1", "s,a.fq", "t,link.fastq")


def test_reads_may_be_given_beside_a_sheet_without_files(read_lines):
    assert get_library_names(read_lines("sample", "s", reads=["x_1.fq", "x_2.fq"])) == ["x"]
    with pytest.raises(UsageError, match="names its own"):
        read_lines("sample,r1", "s,a.fq", reads=["b.fq"])
    with pytest.raises(DataError, match="both mates"):
        read_lines("sample", "s", reads=["b.fq", "b.fq"])
    with pytest.raises(DataError, match="--reads: there is no file"):
        read_lines("sample", "s", reads=["b.fq", "missing.fq"])


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (["sample,r1"], "no rows"),
        (["r1", "a.fq"], "no column 'sample'"),
        (["sample", "s"], "no FASTQ files are named"),
        (["sample,r1", ",a.fq"], "row 2, column sample: the sample has no name"),
        (["sample,r1", "s,missing.fq"], "row 2, column r1: there is no file"),
        (["sample,r1", "s,a.fq", "s,./a.fq"], "row 3, column sample: this repeats row 2"),
        (["sample,r1,r2", "s,a.fq,a.fq"], "both mates"),
        (["sample,r1,r2", "s,a.fq,b.fq", "t,c.fq,b.fq"], "but row 2 reads a.fq . b.fq"),
        (["sample,r1,r2", "s,a.fq,b.fq", "t,b.fq,a.fq"], "the same mate"),
        (
            make_tagged_lines("AACC,GG", "aacc,GG"),
            "row 3, column forward_tag: .* also those of row 2",
        ),
        (make_tagged_lines("TAACC,GG", "AACC,TGG"), "could match both.*Lengthen"),
        (make_tagged_lines("AACC,GG", "AACC,"), "could match both.*missing tag"),
        (make_tagged_lines("AACC,GG", ","), "could match both"),
        (make_tagged_lines("AACC,", ",GG"), "could match both"),
        ([*make_tagged_lines("AA,GG"), f"t,a.fq,GG,AA,{R},{F}"], "could match both"),
        ([*make_tagged_lines("AA,GG"), "t,a.fq,,,none,none"], "takes every read"),
        ([*make_tagged_lines("AA,GG"), "t,b.fq,,,,"], "other rows have primers"),
        (make_tagged_lines("NNAC,GG"), "not an exact tag"),
        (make_tagged_lines("A" * 25 + ",GG"), "25 bases"),
        ([TAGGED, f"s,a.fq,,,{'A' * 64},{R}"], "64 bases"),
        ([TAGGED, f"s,a.fq,,,{F}X,{R}"], "holds 'X'"),
        ([TAGGED, f"s,a.fq,,,{F},{F}"], "both primers are the same"),
        ([TAGGED, f"s,a.fq,,,{F},"], "without reverse_primer"),
        ([TAGGED, "s,a.fq,AC,GT,,"], "a tag is found by its primer"),
        (
            [f"{TAGGED},pcr", *(f"{row},p" for row in make_tagged_lines("A,", "C,")[1:])],
            "PCR 'p' is also",
        ),
        (
            [f"{TAGGED},library", make_tagged_lines("A,")[1] + ",x", make_tagged_lines("C,")[1]],
            "one library name",
        ),
        (["sample,r1,revrese_tag", "s,a.fq,AC"], "looks like reverse_tag"),
        (["sample,r1,tag", "s,a.fq,ACGT"], "looks like forward_tag or reverse_tag"),
        (["sample,r1,contol", "s,a.fq,negative"], "looks like control"),
        (["sample,r1,type", "s,a.fq,Blank"], "looks like control"),
        (["sample,r1,sample type", "s,a.fq,Field blank"], "looks like control"),
        (["sample,r1,libary", "s,a.fq,x"], "looks like library"),
        (["sample,r1,lattitude,longtitude", "s,a.fq,1,2"], "looks like longitude"),
        (["sample,r1", "#N/A,a.fq"], "#N/A is a spreadsheet's error"),
        (["sample,r1,mate", "s,a.fq,b.fq"], "looks like r2"),
        (["sample,r1,control", "s,a.fq,yes"], "not a type of control"),
        (["sample,r1,control", "s,a.fq,negative", "s,b.fq,"], "empty here but negative in row 2"),
        (["sample,r1,region", "s,a.fq,x", "s,b.fq,y"], "region y here but x"),
        (["sample,r1,marker", "s,a.fq,../x"], "cannot name a directory"),
        (["sample,r1,marker", "s,a.fq,12S", "s,b.fq,"], "other rows have a marker"),
        (["sample,r1,marker", "s,a.fq,12S", "s,b.fq,12s"], "letter case"),
        (["sample,r1,latitude,longitude", "s,a.fq,91,0"], "not a number from -90 to 90"),
        *(
            (["sample,r1,latitude,longitude", f"s,a.fq,{cell},0"], "not a number from -90 to 90")
            for cell in ("4.5 E", "-4.5 S", "4°28'", "4°70'N", "N 4.5 S", "4.5°28'N", "N")
        ),
        (["sample,r1,latitude", "s,a.fq,9"], "without longitude"),
    ],
)
def test_error_is_reported_once_with_its_location(read_lines, lines, message):
    with pytest.raises(DataError, match=message) as error:
        read_lines(*lines)
    assert len(str(error.value).splitlines()) == 1


def test_all_errors_are_reported_together(read_lines):
    with pytest.raises(DataError) as error:
        read_lines(*make_tagged_lines("AA,CC", "AA,CC", "AX,CC"), f"t,missing.fq,,,{F},{R}")
    assert len(str(error.value).splitlines()) == 3


def test_ordinary_extra_columns_are_not_taken_for_misspellings(read_lines):
    sample_sheet = read_lines(
        "sample,r1,altitude,size,sample_type,TurbidityNTU", "s,a.fq,9,2,water,3"
    )
    assert len(sample_sheet.pcrs[0].others) == 4


@pytest.mark.parametrize("seed", range(60))
def test_tags_collide_exactly_where_a_read_matches_two_rows(read_lines, seed):
    rng = random.Random(seed)
    pairs = [["".join(rng.choices("AC", k=rng.randrange(4))) for _ in range(2)] for _ in range(3)]
    flanks = ["".join(bases) for bases in itertools.product("AC", repeat=3)]
    ambiguous = any(
        sum(left.endswith(forward) and right.endswith(reverse) for forward, reverse in pairs) > 1
        for left, right in itertools.product(flanks, repeat=2)
    )
    lines = make_tagged_lines(*map(",".join, pairs))
    if ambiguous:
        with pytest.raises(DataError):
            read_lines(*lines)
    else:
        assert len(read_lines(*lines).pcrs) == 3


def test_thousands_of_tag_combinations_in_any_row_order(read_lines):
    tags = ["".join(bases) for bases in itertools.product("ACGT", repeat=3)]
    rows = [
        f"{forward},{directory}/a.fq,{forward},{reverse},{F},{R}"
        for directory, forward, reverse in itertools.product("xy", tags, tags)
    ]
    sample_sheet = read_lines(TAGGED, *rows)
    assert len(sample_sheet.pcrs) == 8192
    assert read_lines(TAGGED, *random.Random(1).sample(rows, len(rows))) == sample_sheet


def test_reading_a_sheet_loads_no_numerical_library():
    heavy_modules = {"numpy", "openpyxl", "xopen"}
    code = f"import sys, fyke.samplesheet.sheet; print({heavy_modules} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_schema_describes_every_column():
    schema = yaml.safe_load((ROOT / "workflow/schemas/sheet.schema.yaml").read_text())
    assert tuple(schema["properties"]) == COLUMNS


MIFISH = {
    "U": ("GTCGGTAAAACTCGTGCCAGC", "CATAGTGGGGTATCTAATCCCAGTTTG"),
    "E": ("GTTGGTAAATCTCGTGCCAGC", "CATAGTGGGGTATCTAATCCTAGTTTG"),
    "Tele02": ("AAACTCGTGCCAGCCACC", "GGGTATCTAATCCCAGTTTG"),
}
UNTAGGED = "sample,r1,forward_primer,reverse_primer"


@pytest.mark.parametrize("separator", [",", "; ", " ", "/", "|", " + ", "\n"])
def test_rows_of_a_primer_mix_are_one_pcr_like_a_list_in_a_cell(read_lines, separator):
    rows = [f"s,a.fq,{forward},{reverse}" for forward, reverse in MIFISH.values()]
    sample_sheet = read_lines(UNTAGGED, *rows)
    assert [pcr.name for pcr in sample_sheet.pcrs] == ["s"]
    assert read_lines(UNTAGGED, *rows[::-1]) == sample_sheet
    forward, reverse = (separator.join(end) for end in zip(*MIFISH.values(), strict=True))
    assert read_lines(UNTAGGED, f's,a.fq,"{forward}","{reverse}"') == sample_sheet
    pairs = sample_sheet.libraries[0].tag_pairs[0].mix.list_pairs()
    assert len(pairs) == 9
    assert [pairs[Primers(*pair)] for pair in MIFISH.values()] == [(4, 0), (4, 0), (0, 0)]


def test_overlapping_primers_with_their_own_markers_stay_two_pcrs(read_lines):
    rows = [f"s,a.fq,{','.join(MIFISH[name])},{name}" for name in ("U", "Tele02")]
    assert len(read_lines(f"{UNTAGGED},marker", *rows).pcrs) == 2


def test_unrelated_primer_pairs_of_one_sample_are_markers_not_replicates(read_lines):
    rows = [f"s,a.fq,{F},{R}", *(f"s,a.fq,{','.join(MIFISH[name])}" for name in "UE")]
    assert [pcr.marker for pcr in read_lines(UNTAGGED, *rows).pcrs] == ["MiFish", "teleo"]


def test_invalid_primer_mixes_are_rejected(read_lines):
    universal, elasmobranch = (f"s,a.fq,{','.join(MIFISH[name])}" for name in "UE")
    with pytest.raises(DataError, match=r"row 4, .* this repeats row 2"):
        read_lines(UNTAGGED, universal, elasmobranch, universal)
    with pytest.raises(DataError, match="share their reads"):
        read_lines(UNTAGGED, universal, elasmobranch, f"t{elasmobranch}")
    with pytest.raises(DataError, match="do not overlap"):
        read_lines(UNTAGGED, f"s,a.fq,{F}|{MIFISH['U'][0]},{R}")
