from fyke.demo.truth import compare_with_truth
from helpers.commands import make_run_arguments, read_result_table, run_fyke


def test_a_run_of_protopnet_finds_the_species_and_reports_the_reasons_for_each(campaign, tmp_path):
    run_fyke(*make_run_arguments(campaign, tmp_path), "--methods", "protopnet,ecotag", "--cores", 1)
    outcome = compare_with_truth(tmp_path, campaign / "truth.tsv", "protopnet")
    assert not outcome.false
    assert outcome.found >= compare_with_truth(tmp_path, campaign / "truth.tsv", "ecotag").found
    assert len(outcome.found) > 100
    detections = read_result_table(tmp_path / "protopnet" / "detections.tsv")
    species = set(detections["taxon"][detections["rank"] == "species"])
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert [name for name in species if f"Winner: {name}" not in page] == []
    assert page.count("Winner: ") == len(species)
    assert (tmp_path / "protopnet" / "prototypes.fasta").read_text().count(">") >= 10 * len(species)
    assert "protopnet" in (tmp_path / "comparison" / "agreement.tsv").read_text()
