"""Two markers in one library, each with its own settings."""

import json
import random
from types import SimpleNamespace

import pytest

from fyke.core.errors import UsageError
from fyke.pipeline.check import check_inputs
from fyke.pipeline.config import load_config
from fyke.pipeline.plan import Plan
from fyke.pipeline.run_config import resolve_run_config
from fyke.samplesheet.design import Primers
from helpers.commands import list_executed_jobs, list_result_files, read_result_table, run_fyke
from helpers.fastq import PRIMERS, draw_sequence, make_amplicon, make_read_pair, write_lane

RNG = random.Random(2)
MARKER_PRIMERS = {"12S": PRIMERS, "COI": Primers(draw_sequence(RNG, 22), draw_sequence(RNG, 24))}
SHORT, LONG, OFF_TARGET = (draw_sequence(RNG, length) for length in (60, 180, 90))
# COI keeps under 2% of the library, and its length limit rejects all inserts of 12S.
READS = [("12S", SHORT, 3000), ("COI", LONG, 40), ("COI", OFF_TARGET, 60)]
COI_READING = {"reading": {"min_length": 150}}


@pytest.fixture
def write_config(tmp_path):
    pairs = []
    for marker, insert, read_count in READS:
        amplicon = make_amplicon(insert, "ACGTTGCA", "", MARKER_PRIMERS[marker])
        pairs += [make_read_pair(amplicon)] * read_count
    lane = write_lane(tmp_path, pairs)
    rows = ["library,sample,pcr,marker,r1,r2,forward_tag,forward_primer,reverse_primer"]
    rows += [
        f"lib,pond,{name},{name},{lane.r1},{lane.r2},ACGTTGCA,{pair.forward},{pair.reverse}"
        for name, pair in MARKER_PRIMERS.items()
    ]
    (tmp_path / "samples.csv").write_text("\n".join(rows))
    (tmp_path / "coi.fasta").write_text(f">1 Fictidae;Fictus;Fictus unus\n{LONG}\n")

    def write(markers):
        config = {"samples": "samples.csv", "out": "out", "markers": markers}
        (tmp_path / "config.yaml").write_text(json.dumps(config))
        return tmp_path / "config.yaml"

    return write


def make_plan(config_file):
    return Plan(resolve_run_config(load_config(config_file)))


@pytest.mark.parametrize(
    ("markers", "pass_count"),
    [
        ({"COI": {"denoising": {"min_count": 2}, "reading": {"min_length": 20}}}, 1),
        ({"COI": COI_READING, "12S": COI_READING}, 1),
        ({"COI": COI_READING}, 2),
    ],
)
def test_markers_with_equal_reading_settings_share_a_pass(write_config, markers, pass_count):
    assert len(make_plan(write_config(markers)).passes) == pass_count


def test_a_marker_has_its_own_methods_and_their_settings(write_config):
    own = {"methods": "ecotag", "ecotag": {"any_identity": 0.5}}
    reference = {"reference": "coi.fasta"}
    plan = make_plan(write_config({"12S": reference, "COI": reference | own}))
    assert [m.methods for m in plan.run.markers] == [("posterior", "ecotag"), ("ecotag",)]
    wildcards = (SimpleNamespace(marker=marker, method="ecotag") for marker in plan.markers)
    default, changed = (json.loads(plan.get_decision_settings(each)) for each in wildcards)
    assert default != changed == default | own["ecotag"]
    with pytest.raises(UsageError, match=r"markers\.COI: ecotag needs a `reference`"):
        make_plan(write_config({"COI": own}))


def test_the_check_reads_each_marker_with_its_own_settings(write_config):
    assert "None is of" not in "".join(
        check_inputs(load_config(write_config({"COI": COI_READING})))
    )
    config = load_config(write_config({"COI": {"reading": {"min_length": 200}}}))
    first, second = check_inputs(config)
    assert (first[:4], second[:4]) == ("12S:", "COI:")
    assert "None is of the marker COI" in second


@pytest.mark.slow
def test_a_markers_own_settings_leave_the_other_markers_results_alone(write_config, tmp_path):
    out = tmp_path / "out"

    def read_tables(marker):
        return {path: (out / marker / path).read_text() for path in list_result_files(out / marker)}

    run_fyke("run", "--config", write_config({}))
    tables = read_tables("12S")
    assert read_result_table(out / "COI/asvs.tsv")["sequence"].tolist() == [OFF_TARGET, LONG]
    own = COI_READING | {"denoising": {"min_count": 3}, "reference": "coi.fasta"}
    config = write_config({"COI": own | {"methods": "ecotag"}})
    processes = []
    jobs = list_executed_jobs(out, lambda: processes.append(run_fyke("run", "--config", config)))
    assert processes[0].stdout.count("Heavy read loss in 1 sample") == 1
    assert "pond lost 60%, mainly as too_short" in processes[0].stdout
    assert [sum(job.startswith(rule) for job in jobs) for rule in ("reads", "denoise")] == [1, 1]
    assert read_tables("12S") == tables
    assert read_result_table(out / "COI/asvs.tsv")["taxon"].tolist() == ["Fictus unus"]
    fates = read_result_table(out / "COI/reads.tsv").set_index("fate")["reads"]
    assert fates.to_dict() == {"too_short": 60, "kept": 40, "other_marker": 3000}
    assert "Inserts of 20 to 1000" in (out / "12S/report.html").read_text()
    page = (out / "COI/report.html").read_text()
    assert "Inserts of 150 to 1000" in page
    assert "fewer than 3 reads" in page
    settings = json.loads((out / "provenance.json").read_text())["settings"]
    assert settings["markers"]["COI"]["reading"] == settings["reading"] | COI_READING["reading"]
