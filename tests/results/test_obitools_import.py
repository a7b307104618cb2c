import pandas as pd
import pytest

from fyke.core import schemas
from fyke.core.errors import DataError, UsageError
from fyke.core.frames import read_parquet, write_parquet
from fyke.pipeline.config import load_config
from fyke.results.obitools_import import import_results
from helpers.results import (
    make_lineage,
    make_method_files,
    make_pcr,
    read_tsv,
    write_run,
    write_test_report,
)

SCATS = ["13a_F730603", "15a_F730814", "26a_F040644", "29a_F260619"]


def run_import(directory, source, pcrs, name="obitools"):
    if isinstance(source, str):
        text, source = source, directory / "results.txt"
        source.write_text(text, encoding="utf-8")
    write_parquet(directory / "sheet.parquet", pd.DataFrame(pcrs), schemas.PCRS)
    files = make_method_files(directory, name)
    import_results(source, directory / "sheet.parquet", files)
    return files


def read_detections(files):
    return read_parquet(files.detections).set_index(["pcr", "taxon"])["reads"].to_dict()


@pytest.mark.parametrize(
    ("file", "marmot", "deer"),
    [
        ("expected_obitools1/phred33/7_ecotag.fasta.gz", 8279, 6121),
        ("expected_obitools1/phred33/final.tsv.gz", 8279, 6121),
        ("expected_obitools4/wolf_final.fasta", 10172, 7465),
    ],
)
def test_the_wolf_diet_is_read_from_each_kind_of_result(tmp_path, data, file, marmot, deer):
    files = run_import(tmp_path, data / "wolf" / file, list(map(make_pcr, SCATS)))
    detections = read_parquet(files.detections).sort_values("reads")
    assert detections.groupby("sample")["taxon"].last().tolist() == [
        *("Cervus elaphus", "Capreolus capreolus", "Marmota", "Capreolus capreolus")
    ]
    reads = set(read_parquet(files.kept)[["pcr", "reads"]].itertuples(index=False))
    assert {(SCATS[2], marmot), (SCATS[1], deer)} <= reads


def test_a_subspecies_counts_as_its_species(tmp_path):
    text = '>a {"merged_sample":{"p":7},"taxid":"taxon:9 [Fictus alba minor]@subspecies"}\nacgt\n'
    detection = read_parquet(run_import(tmp_path, text, [make_pcr("p")]).detections).iloc[0]
    assert detection[["taxon", "rank", "species", "genus"]].tolist() == [
        *("Fictus alba minor", "subspecies", "Fictus alba", "Fictus")
    ]


def test_the_obitab_table_and_its_fasta_give_the_same_method(tmp_path, data):
    directory, pcrs = data / "wolf" / "expected_obitools1" / "phred33", list(map(make_pcr, SCATS))
    fasta = run_import(tmp_path, directory / "7_ecotag.fasta.gz", pcrs, "fasta")
    table = run_import(tmp_path, directory / "final.tsv.gz", pcrs, "table")
    for name in ("detections", "assignments"):
        pd.testing.assert_frame_equal(*(read_parquet(getattr(f, name)) for f in (fasta, table)))
    lineages = set(read_parquet(fasta.detections)["lineage"])
    assert {"Artiodactyla;Pecora", "Rodentia;Sciuridae;Marmota"} <= lineages


@pytest.mark.parametrize(
    "text",
    [
        ">a count=9; merged_sample={'\\xc3\\xa9t\\xc3\\xa9': 7, '001': 2}; rank=species; "
        "scientific_name=Fictus alba; best_identity={'db': 0.99};\nacgt\n"
        ">b merged_sample={'001': 3}; scientific_name=root; rank=no rank; taxid=1;\nttga\n",
        '>a {"merged_sample":{"été":7,"001":2},"obitag_bestid":0.99,'
        '"taxid":"taxon:5 [Fictus alba]@species"} text\nacgt\n'
        '>b {"sample":"001","count":3,"taxid":1,"scientific_name":"root"}\nttga\n',
        "id;best_identity:db;sample:été;sample:001;rank;scientific_name;sequence\r\n"
        "a;0,99;7;2;species;Fictus alba;acgt\r\nb;0,5;0;3;no rank;root;ttga\r\n",
    ],
    ids=["obitools1", "obitools4", "obitab saved by a spreadsheet"],
)
def test_each_dialect_joins_the_comparison(tmp_path, text):
    pcrs = [make_pcr("été"), make_pcr("001_a", "001")]
    files = run_import(tmp_path, text, pcrs)
    assert read_detections(files) == {
        ("été", "Fictus alba"): 7,
        ("001_a", "Fictus alba"): 2,
        ("001_a", "unknown"): 3,
    }
    assert read_parquet(files.assignments)["identity"].max() == 0.99
    run, methods = write_run(tmp_path, pcrs, {"ecotag": {make_lineage("alba"): {"été": 5}}})
    page = write_test_report(tmp_path, run, [*methods, files])
    agreement = read_tsv(tmp_path / "comparison" / "agreement.tsv")
    assert agreement.loc[0, ["method_b", "unit", "species_both"]].tolist() == [
        *("obitools", "été", "1")
    ]
    assert "imported as obitools" in page.read_text()


NAMED = "scientific_name=Fictus alba; rank=species;"


def test_additional_samples_are_ignored_if_every_pcr_of_the_sheet_is_present(tmp_path):
    text = f">a merged_sample={{'p': 7, 'other': 2}}; {NAMED}\nacgt\n"
    files = run_import(tmp_path, text, [make_pcr("p"), make_pcr("blank", control="negative")])
    assert read_detections(files) == {("p", "Fictus alba"): 7}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f">a merged_sample={{'P1': 7}}; {NAMED}\nacgt\n", "'P1', are not PCRs.*lacks.*'p'"),
        (f">a count=7; {NAMED}\nacgt\n", "record 1: `merged_sample` is missing"),
        (f">a merged_sample={{'p': 7; {NAMED}\nacgt\n", "record 1: `merged_sample` is missing"),
        (">a merged_sample={'p': 7}; taxid=9858;\nacgt\n", "record 1: .* no taxon name"),
        (f">a merged_sample={{'p': 7}}; {NAMED}\n", "record 1: the sequence is missing"),
        ("sample:p\tscientific_name\tsequence\n1.500\troot\tacgt\n", "row 2: '1.500' is no"),
        ("sample:p\tscientific_name\tsequence\n", "holds no sequences"),
        ("", "neither FASTA nor a table"),
    ],
)
def test_results_that_cannot_be_used_are_rejected_with_the_cause(tmp_path, text, message):
    with pytest.raises(DataError, match=message):
        run_import(tmp_path, text, [make_pcr("p")])
    assert not (tmp_path / "obitools").exists()


@pytest.mark.parametrize("name", ["../up", "Ecotag", "checklist"])
def test_a_name_that_would_clash_in_files_or_tables_is_rejected(name):
    with pytest.raises(UsageError, match=name):
        load_config(options={"comparison": {"obitools": {name: "results.fasta"}}})
