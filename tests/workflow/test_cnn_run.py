from fyke.demo.fauna import UNREFERENCED
from fyke.demo.truth import compare_with_truth
from helpers.commands import make_run_arguments, read_result_table, run_fyke


def test_clean_and_raw_reads_give_the_species_and_each_path_counts_every_read(campaign, tmp_path):
    run_fyke(*make_run_arguments(campaign, tmp_path), "--methods", "cnn,cnn-raw", "--cores", 1)
    for method in ("cnn", "cnn-raw"):
        outcome = compare_with_truth(tmp_path, campaign / "truth.tsv", method)
        assert not outcome.false
        assert {species for _, species in outcome.missed} <= set(UNREFERENCED)
    clean, raw = (
        read_result_table(directory / "reads.tsv") for directory in (tmp_path, tmp_path / "cnn-raw")
    )
    assert raw["reads"].sum() == clean["reads"].sum()
    assert not {"unmerged", "pcr_error"} & set(raw["fate"])
