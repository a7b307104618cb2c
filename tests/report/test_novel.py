from fyke.core.frames import read_parquet, write_parquet
from fyke.core.schemas import ASSIGNMENTS
from fyke.report.sections.unassigned import build_novel_section
from fyke.results.run_results import RunResults
from helpers.results import make_lineage, make_pcr, write_run


def test_novel_relatives_in_field_samples_are_listed_with_their_nearest_references(tmp_path):
    pcrs = [make_pcr("a"), make_pcr("blank", control="negative")]
    reads = {
        make_lineage("alba"): {"a": 90},
        "Fictidae;Fictus": {"a": 7, "blank": 2},
        "": {"a": 50},
    }
    run, methods = write_run(tmp_path, pcrs, {"cnn": reads | {"Aliidae": {"blank": 30}}})
    table = read_parquet(methods[0].assignments)
    table["novel"], table["nearest"] = table["rank"] != "species", "Fictus alba;Fictus bruna"
    table["identity"] = table["rank"].map({"species": 1, "genus": 0.96, "family": 0.9, "": 0.5})
    write_parquet(methods[0].assignments, table, ASSIGNMENTS)
    columns = build_novel_section(RunResults(run, methods), None).blocks[1].format_cells()
    cells = {heading: [text for _, text in column] for heading, column in columns.items()}
    assert cells["Assigned to"] == ["Fictus"]
    assert cells["Reads"] + cells["Identity"] == ["7", "96.0%"]
    assert cells["Nearest reference"] == ["Fictus alba and Fictus bruna"]
