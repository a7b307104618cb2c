"""A checklist, positive controls and the audit, in a whole run."""

import pandas as pd

from helpers.commands import list_executed_rules, make_run_arguments, read_result_table, run_fyke


def test_a_checklist_and_expected_contents_are_applied_without_classifying_again(
    campaign, finished_output, tmp_path
):
    out = finished_output
    before = read_result_table(out / "posterior/detections.tsv")
    assert not (out / "ecotag/calls.tsv").exists()
    assert not before["taxon"].isin(["Fictocharax castor", "Fictocharax pollux"]).any()

    sample, _, genus = before.loc[before["genus"] != "", ["sample", "taxon", "genus"]].iloc[0]
    (tmp_path / "mock.csv").write_text(f"Sample;Taxon\n{sample};{genus}\n{sample};Nullus nemo\n")
    (tmp_path / "config.yaml").write_text("curation: {expected: mock.csv}")
    extra_arguments = (
        "--checklist",
        campaign / "checklist.tsv",
        "--config",
        tmp_path / "config.yaml",
    )
    executed_rules = list_executed_rules(
        out, lambda: run_fyke(*make_run_arguments(campaign, out), *extra_arguments)
    )
    assert executed_rules - {"store_digest", "check_records"} == {
        "curate",
        "calls",
        "describe_run",
        "report",
        "exports",
        "provenance",
        "finish",
    }

    calls = read_result_table(out / "posterior/calls.tsv").merge(
        read_result_table(campaign / "samples.tsv")[["sample", "region"]]
    )
    twins = calls[calls["taxon"].isin(["Fictocharax castor", "Fictocharax pollux"])]
    assert twins.groupby("taxon")["region"].nunique().tolist() == [1, 1]
    assert set(twins["candidates"]) == {"Fictocharax castor;Fictocharax pollux"}
    assert (
        read_result_table(out / "posterior/detections.tsv")["reads"].sum() == before["reads"].sum()
    )
    assert read_result_table(out / "posterior/taxa.tsv").columns[3:5].tolist() == [
        "inferred",
        "new_record",
    ]
    assert read_result_table(out / "posterior/removed.tsv").columns[-1] == "inferred"
    checked = read_result_table(out / "comparison/positive_controls.tsv")
    assert checked["status"][:3].tolist() == ["found", "missing", "unexpected"]
    page = (out / "report.html").read_text()
    assert "A positive control lacks" in page
    assert "Species that share a barcode" in page

    assert (out / "ecotag/calls.tsv").exists()
    run_fyke(*make_run_arguments(campaign, out))
    assert not (out / "ecotag/calls.tsv").exists()


def test_curated_and_removed_reads_add_up_to_those_that_were_kept(baseline_output):
    fates = read_result_table(baseline_output / "reads.tsv")
    kept = fates[fates["fate"] == "kept"].set_index(["library", "pcr"])["reads"]
    parts = [
        read_result_table(baseline_output / f"posterior/{name}.tsv")
        for name in ("detections", "removed")
    ]
    accounted = pd.concat(parts).groupby(["library", "pcr"])["reads"].sum()
    assert accounted.to_dict() == kept[kept > 0].to_dict()
    assert (
        read_result_table(baseline_output / "motus.tsv")["reads"].sum() == parts[0]["reads"].sum()
    )


def test_the_asv_table_adds_up_to_the_taxon_table(baseline_output):
    asvs, taxa = (
        read_result_table(baseline_output / name).set_index("lineage")
        for name in ("asvs.tsv", "posterior/taxa.tsv")
    )
    samples = asvs.columns[asvs.columns.get_loc("reads") + 1 :]
    summed = asvs[samples].astype(int).groupby("lineage").sum()
    assert summed.equals(taxa[samples].astype(int).sort_index())
