import html
import json
import re
from dataclasses import replace
from random import Random
from xml.etree import ElementTree

import pytest

import fyke
from fyke.core.frames import read_parquet, write_parquet
from fyke.core.schemas import ASSIGNMENTS
from fyke.reads.statistics import ReadStatistics, save_statistics
from fyke.results.read_notes import write_read_notes
from fyke.samplesheet.design import Primers
from helpers.references import simulate_barcodes, write_reference
from helpers.results import (
    SPECIAL_NAMES,
    make_lineage,
    make_pcr,
    make_taxon,
    write_run,
    write_test_exports,
    write_test_report,
)

ALBA, BRUNA = make_lineage("alba"), make_lineage("bruna")


def render_text(directory, *tables, **options):
    """Write a run and its report, and return the page's text without tags."""
    page = write_test_report(directory, *write_run(directory, *tables, **options)).read_text(
        encoding="utf-8"
    )
    body = page[page.index("<main>") : page.index("</main>")]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", body)).split())


def test_the_page_opens_with_the_taxa_of_field_samples(tmp_path):
    pcrs = [make_pcr("a"), make_pcr("b"), make_pcr("blank", control="negative")]
    reads = {ALBA: {"a": 600, "b": 200}, "Aliidae": {"b": 150}, "": {"b": 50}}
    text = render_text(tmp_path, pcrs, {"ecotag": reads})
    assert "Fyke found 1 species, and 1 taxon assigned only to genus" in text[:150]
    assert "80% of curated reads assigned to species" in text
    assert "Fictus alba species Fictidae 800 2 a, b 97.0%" in text
    assert "Nothing needs attention" in text
    assert "98% identity for a species" in text


def test_failed_pcrs_contaminated_blanks_and_lost_reads_come_before_the_species(tmp_path):
    pcrs = [
        make_pcr("a1", "a"),
        make_pcr("a2", "a"),
        make_pcr("b"),
        make_pcr("c"),
        make_pcr("blank", control="negative"),
    ]
    reads = {ALBA: {"a1": 1000, "a2": 3, "b": 1000}, BRUNA: {"blank": 200}}
    text = render_text(
        tmp_path, pcrs, {"ecotag": reads}, extra_fates=[("lib", "", "no_primer", 6609)]
    )
    opening = text[: text.index("What was found")]
    assert "2 failed PCRs. a2 (3 reads) and c (0 reads)" in opening
    assert "No PCR worked for c:" in opening
    assert "1 contaminated blank PCR. blank (200 reads)" in opening
    assert "Still there after curation: Fictus bruna" in opening
    assert "lib lost 75%" in opening
    assert "no primer was found" in opening
    assert "Nothing needs attention" not in text


def test_a_sample_that_loses_many_reads_is_named_with_the_fate_and_its_remedy(tmp_path):
    tables = [make_pcr("a"), make_pcr("b")], {"ecotag": {ALBA: {"a": 900, "b": 700}}}
    text = render_text(tmp_path, *tables, extra_fates=[("lib", "b", "too_long", 300)])
    assert "Heavy read loss in 1 sample. b lost 30%, mainly as too_long" in text
    assert "Check reading.max_length" in text[: text.index("What was found")]


def test_libraries_with_the_same_layout_share_one_note(tmp_path):
    run, methods = write_run(tmp_path, [make_pcr("a")], {"ecotag": {ALBA: {"a": 9}}})
    statistics = [
        ReadStatistics(library, {}, 0, 33, False, {}, ["The mates are interleaved."])
        for library in ("lib2", "lib1", "of another marker")
    ]
    run = replace(run, notes=tmp_path / "notes.json")
    save_statistics(tmp_path / "statistics.json", statistics)
    write_read_notes([tmp_path / "statistics.json"], {"lib1", "lib2"}, run.notes)
    page = write_test_report(tmp_path, run, methods).read_text()
    assert "lib1 and lib2: The mates are interleaved." in page
    assert "Nothing needs attention" in page


def test_a_blank_with_any_detection_is_contaminated_however_deep_the_samples(tmp_path):
    pcrs = [make_pcr("a"), make_pcr("blank", control="negative")]
    reads = {ALBA: {"a": 10**6}, BRUNA: {"blank": 40}}
    text = render_text(
        tmp_path, pcrs, {"ecotag": reads}, extra_fates=[("lib", "", "other_marker", 10**7)]
    )
    assert "Fyke found 1 species in 1 field sample" in text
    assert "1 contaminated blank" in text
    assert "Heavy read loss" not in text


def test_a_taxon_from_a_per_sample_call_shows_the_confidence_of_that_call(tmp_path):
    run, [method] = write_run(tmp_path, [make_pcr("a")], {"posterior": {ALBA: {"a": 9}}})
    assignments, calls = read_parquet(method.assignments), tmp_path / "calls.parquet"
    write_parquet(calls, assignments.assign(sample="a", confidence=0.9126), ASSIGNMENTS)
    write_parquet(
        method.assignments, assignments.assign(**make_taxon("Fictidae;Fictus")), ASSIGNMENTS
    )
    assert "91.2%" in write_test_report(tmp_path, run, [replace(method, calls=calls)]).read_text()


def test_the_page_does_not_show_the_directories_of_input_files(tmp_path):
    run, methods = write_run(tmp_path, [make_pcr("a")], {"ecotag": {ALBA: {"a": 9}}})
    provenance = json.loads(run.provenance.read_text())
    provenance["inputs"] = {"/home/secret/a/r1.fastq": "0a1b", "/home/secret/b/r1.fastq": "2c3d"}
    provenance["settings"] |= {"reference": "/home/secret/fish.fa", "reads": ["/home/secret/r"]}
    run.provenance.write_text(json.dumps(provenance))
    page = write_test_report(tmp_path, run, methods).read_text()
    assert "secret" not in page
    assert all(part in page for part in ["0a1b", "2c3d", "fish.fa"])


def test_the_methods_paragraph_has_the_primers_and_the_reference_of_the_model(tmp_path):
    reference = write_reference(tmp_path / "fish.fa", simulate_barcodes().items())
    model = fyke.train("ecotag", reference, tmp_path / "model").folder
    run, [method] = write_run(tmp_path, [make_pcr("a")], {"ecotag": {ALBA: {"a": 9}}})
    run = replace(run, primers=(Primers("ACGTRA", "TTGCAN"),))
    page = write_test_report(tmp_path, run, [replace(method, model=model)]).read_text()
    for part in [
        "9 read pairs",
        "Mates were merged",
        "(ACGTRA and TTGCAN;",
        "fish.fa (12 records)",
    ]:
        assert part in page


def test_the_methods_paragraph_claims_no_step_that_the_run_lacked(tmp_path):
    run, methods = write_run(tmp_path, [make_pcr("a")], {"ecotag": {ALBA: {"a": 9}}})
    page = write_test_report(tmp_path, replace(run, paired=False), methods).read_text()
    paragraph = re.search('class="quote">(.*?)</p>', page)[1]
    assert "9 reads" in paragraph
    assert not re.search("merged|primer|negative", paragraph)


@pytest.mark.parametrize(
    ("pcrs", "methods", "expected"),
    [
        ([make_pcr("a")], {}, "It had no reference"),
        ([make_pcr("a")], {"ecotag": {}, "cnn": {}}, "no read was kept"),
        (
            [make_pcr("a")],
            {"ecotag": {"": {"a": 9}}, "cnn": {ALBA: {"a": 9}}},
            "reads have no name",
        ),
        ([make_pcr("a")], {"cnn-raw": {ALBA: {"a": 9}}}, "on unmerged reads"),
        (
            [make_pcr("a", control="negative")],
            {"ecotag": {ALBA: {"a": 9}}, "cnn": {ALBA: {"a": 9}}},
            "No field sample holds",
        ),
        (
            [make_pcr(name, latitude=1.0, longitude=2.0) for name in "abc"],
            {name: {ALBA: dict.fromkeys("abc", 9)} for name in ["ecotag", "cnn"]},
            "Sampling sites",
        ),
    ],
    ids=["no reference", "no reads", "no names", "raw only", "only controls", "all alike"],
)
def test_a_degenerate_run_gets_a_page_that_explains_it(tmp_path, pcrs, methods, expected):
    checklist = tmp_path / "checklist.tsv"
    checklist.write_text("species\nFictus cana\n")
    text = render_text(tmp_path, pcrs, methods, checklist=checklist)
    assert expected in text
    assert not re.search(r"\bnan\b", (tmp_path / "report.html").read_text())


def test_every_figure_is_also_a_file_in_which_names_are_text(full_report):
    referenced = re.findall(r"figures/([\w-]+\.svg)", full_report.read_text(encoding="utf-8"))
    files = {path.name: ElementTree.parse(path) for path in full_report.parent.glob("figures/*")}
    assert sorted(referenced) == sorted(files)
    figures = "heat_map rarefaction ordination map agreement_ecotag richness overlap single_source"
    assert {f"{name}.svg" for name in figures.split()} <= files.keys()
    assert set(SPECIAL_NAMES) <= set(files["heat_map.svg"].getroot().itertext())


def test_sites_on_both_sides_of_the_date_line_lie_side_by_side(tmp_path):
    longitudes = {"a": 179.0, "b": 179.5, "c": -179.5}
    pcrs = [
        make_pcr(name, latitude=-17.0, longitude=longitude)
        for name, longitude in longitudes.items()
    ]
    render_text(tmp_path, pcrs, {"ecotag": {ALBA: {"a": 9, "b": 4}, BRUNA: {"b": 4, "c": 9}}})
    labels = set(ElementTree.parse(tmp_path / "figures" / "map.svg").getroot().itertext())
    assert {"179", "180"} <= labels


@pytest.mark.parametrize("seed", range(12))
def test_random_small_runs_get_a_page_and_exports(tmp_path, seed):
    random = Random(seed)
    pcrs = []
    for sample in range(random.choice([1, 2, 3, 5])):
        metadata = {
            "control": random.choice(["", "", "", "", "negative", "positive"]),
            "region": random.choice(["", "North", "South"][: seed % 3 + 1]),
            "latitude": random.choice([float("nan"), 0, 90, -3.5]),
            "longitude": random.choice([0, 180, -179.9]),
            "library": random.choice(["one", "two"]),
        }
        pcrs += [
            make_pcr(f"{sample}_{n}", str(sample), **metadata) for n in range(random.randint(1, 2))
        ]
    lineages = ["", "Fictidae", ALBA, BRUNA, make_lineage("alba", family="Aliidae")]
    methods = {
        name: {
            (key, random.choice(lineages)): {
                row["pcr"]: random.choice([0, 0, 1, 60, 10**7]) for row in pcrs
            }
            for key in random.sample("abcdef", random.randint(0, 5))
        }
        for name in random.sample(["ecotag", "cnn", "cnn-raw"], random.randint(0, 3))
    }
    checklist = tmp_path / "checklist.csv"
    checklist.write_text(f"region,species\n{random.choice(['', 'North', 'Far'])},Fictus alba\n")
    files = write_run(tmp_path, pcrs, methods, random.choice([None, checklist]))
    page = write_test_report(tmp_path, *files, min_reads=(0, 100)).read_text(encoding="utf-8")
    write_test_exports(tmp_path, *files)
    assert not re.search(r"\b(nan|inf)\b", page)
    assert all(f"<tr><td>{row['sample']}</td>" in page for row in pcrs)
    assert (tmp_path / "results.xlsx").is_file()


def test_a_sample_that_loses_most_reads_in_curation_needs_attention(tmp_path):
    tables = [make_pcr("a"), make_pcr("b")], {"ecotag": {ALBA: {"a": 900, "b": 100}}}
    text = render_text(tmp_path, *tables, extra_fates=[("lib", "b", "kept", 400)])
    assert "Curation took most reads of 1 sample. b lost 80%." in text
    assert "Nothing needs attention" not in text
