import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import cohen_kappa_score

from fyke.ecology.comparison import Comparison
from fyke.ecology.settings import ComparisonSettings
from fyke.results.run_results import RunResults
from helpers.results import make_lineage, make_pcr, read_tsv, write_run, write_test_report

A, B, C, D = (make_lineage(epithet) for epithet in ["alba", "bruna", "cana", "dura"])


def run_comparison(directory, pcrs, methods, **settings):
    results = RunResults(*write_run(directory, pcrs, methods))
    return Comparison(results, ComparisonSettings(**settings), 0, 2).tables


def test_agreement_matches_a_hand_calculated_example(tmp_path):
    pcrs = [
        make_pcr("p1", "s", region="r"),
        make_pcr("p2", "s", region="r"),
        make_pcr("empty", region="r"),
    ]
    pcrs += [
        make_pcr("far"),
        make_pcr("blank", control="negative"),
        make_pcr("mock", control="positive"),
    ]
    one = {A: {"p1": 60, "p2": 5}, B: {"p1": 30, "p2": 30}, D: {"far": 70}, "": {"p1": 900}}
    two = {A: {"p1": 55}, C: {"p2": 8}, "Fictidae;Fictus": {"p1": 500}}
    two[make_lineage("contaminans")] = {"blank": 99, "mock": 99}
    write_test_report(tmp_path, *write_run(tmp_path, pcrs, {"one": one, "two": two}))

    table = read_tsv(tmp_path / "comparison" / "agreement.tsv")
    assert " ".join(table.columns[:7]) == "method_a method_b level unit min_reads kendall_tau kappa"
    assert list(table["min_reads"].unique()) == ["0", "5", "10", "25", "50", "75", "100"]
    units = table.groupby("level")["unit"].agg(set).to_dict()
    assert units["pcr"] == {"p1", "p2", "empty", "far"}
    assert (units["sample"], units["region"]) == ({"s", "empty", "far"}, {"r"})
    values = table.set_index(["level", "unit", "min_reads"])[["kendall_tau", "kappa"]].T
    # (65, 60, 0) against (55, 0, 8); and each method finds two of four species, one in common.
    assert values["sample", "s", "0"].tolist() == ["0.333333", "0"]
    # B has 60 reads, but no PCR with 50. A remains, and the run contains A and D.
    assert values["sample", "s", "50"].tolist() == ["", "1"]
    assert values["sample", "s", "100"].tolist() == ["", ""]
    assert values["sample", "empty", "0"].tolist() == ["", ""]
    assert values["sample", "far", "0"].tolist() == ["", "0"]


def simulate_run(seed, names):
    random = np.random.default_rng(seed)
    pcrs = [make_pcr(f"p{n}", f"s{n // 2}", region=f"r{n // 6}") for n in range(12)]
    reads = random.choice([0, 0, 0, 4, 5, 20, 20, 60, 300], (len(names), 15, len(pcrs)))
    methods = {
        name: {
            make_lineage(f"n{species}"): {f"p{n}": int(count) for n, count in enumerate(row)}
            for species, row in enumerate(table)
        }
        for name, table in zip(names, reads, strict=True)
    }
    return pcrs, methods, reads


@pytest.mark.parametrize("seed", range(2))
def test_every_value_equals_scipy_and_scikit_learn_unit_by_unit(tmp_path, seed):
    pcrs, methods, reads = simulate_run(seed, ["one", "two"])
    tables = run_comparison(tmp_path, pcrs, methods, min_reads=(0, 5, 50))
    assert len(tables["agreement"]) == (12 + 6 + 2) * 3
    for row in tables["agreement"].itertuples():
        min_reads = max(row.min_reads, 1)
        unit_reads = reads[:, :, [one[row.level] == row.unit for one in pcrs]]
        counts = unit_reads.sum(axis=2) * (unit_reads.max(axis=2) >= min_reads)
        tau = stats.kendalltau(*counts[:, counts.any(axis=0)]).statistic
        present = counts[:, reads.max(axis=(0, 2)) >= min_reads] > 0
        kappa = np.nan if present.all() else cohen_kappa_score(*present)
        assert (row.kendall_tau, row.kappa) == pytest.approx((tau, kappa), nan_ok=True)
    summary = tables["agreement_summary"].query("level == 'pcr' and min_reads == 0")
    richness = (reads > 0).sum(axis=1)
    assert summary["richness_r"].item() == pytest.approx(stats.pearsonr(*richness).statistic)


def test_raw_reads_that_always_agree_less_get_the_exact_p_value(tmp_path):
    pcrs = [make_pcr(f"p{n}") for n in range(6)]
    expected = {make_lineage(f"n{k}"): {f"p{n}": 10 + k for n in range(6)} for k in range(9)}
    # In PCR n, raw reads rank the most abundant species n + 1 positions too low.
    raw = {name: {p: 10 * reads for p, reads in row.items()} for name, row in expected.items()}
    raw[make_lineage("n8")] = {f"p{n}": 165 - 10 * n for n in range(6)}
    methods = {"cnn-raw": raw, "obitools": expected, "cnn": expected}
    tests = run_comparison(tmp_path, pcrs, methods, min_reads=(0,))["raw_against_clean"]
    tau, kappa = tests.query("level == 'pcr'").itertuples()
    assert (tau.raw, tau.clean, tau.baseline) == ("cnn-raw", "cnn", "obitools")
    assert (tau.median_raw, tau.median_clean) == pytest.approx((1 - 2 * 3.5 / 36, 1))
    assert tau.p_value == pytest.approx(2 / 2**6)
    assert np.isnan(kappa.p_value)


def test_a_single_sample_has_agreement_but_no_correlation_of_richness(tmp_path):
    reads = {A: {"p": 9}, B: {"p": 3}}
    tables = run_comparison(tmp_path, [make_pcr("p")], {"one": reads, "two": reads}, min_reads=(0,))
    assert tables["agreement"]["kendall_tau"].tolist() == [1, 1]
    assert tables["agreement_summary"]["richness_r"].isna().all()
    assert tables["ordination"].empty


def test_homonyms_stay_apart_while_one_species_in_two_taxonomies_is_joined(tmp_path):
    homonym, moved = (
        make_lineage("alba", family="Plantaceae"),
        make_lineage("bruna", family="Novidae"),
    )
    methods = {"one": {A: {"p": 9}, homonym: {"p": 5}, B: {"p": 2}}}
    methods["two"] = {A: {"p": 9}, moved: {"p": 2}}
    row = run_comparison(tmp_path, [make_pcr("p")], methods)["agreement"].iloc[0]
    assert row[["species_a", "species_b", "species_both"]].tolist() == [3, 2, 2]


def test_disagreements_are_sorted_by_reads_and_mark_conflicts(tmp_path):
    one = {("x", A): {"p": 5}, ("y", B): {"p": 50}, ("z", C): {"p": 500}, ("w", D): {"p": 7}}
    two = {("x", B): {"p": 5}, ("y", "Fictidae"): {"p": 50}, ("z", C): {"p": 500}}
    two["w", ""] = {"p": 7}
    table = run_comparison(tmp_path, [make_pcr("p")], {"one": one, "two": two})["disagreements"]
    assert table[["reads", "kind", "one", "two"]].to_numpy().tolist() == [
        [50, "depth", "Fictus bruna", "Fictidae"],
        [7, "depth", "Fictus dura", "unknown"],
        [5, "conflict", "Fictus alba", "Fictus bruna"],
    ]


def test_results_are_the_same_bytes_on_one_thread_and_on_two(tmp_path):
    pcrs, methods, _ = simulate_run(5, ["one", "two", "three"])
    files = write_run(tmp_path, pcrs, methods)
    results = []
    for threads in (1, 2):
        directory = write_test_report(tmp_path / str(threads), *files, threads).parent
        results.append({path.name: path.read_bytes() for path in directory.rglob("*.*")})
    assert results[0] == results[1]
    assert "agreement.tsv" in results[0]
