import random

import numpy as np
import pandas as pd
import pytest

from fyke.core import schemas
from fyke.curation import motus
from fyke.curation.settings import CurationSettings
from fyke.curation.stage import curate_sequences
from fyke.curation.stop_codons import flag_stop_codons

SAMPLES = ["a", "b", "c", "d"]


def make_sequence(seed, length=100):
    return "".join(random.Random(seed).choices("ACGT", k=length))


def substitute(sequence, *positions):
    substitutions = {"A": "C", "C": "G", "G": "T", "T": "A"}
    return "".join(
        substitutions[base] if index in positions else base for index, base in enumerate(sequence)
    )


COMMON, OTHER, RARE = make_sequence(1), make_sequence(2), make_sequence(3)


def run_curation(
    reads,
    species=None,
    blank=False,
    tags=(),
    unused_pair_reads=0,
    pcrs=None,
    candidates="",
    **settings,
):
    """`reads` is {sequence: {PCR or sample: reads per PCR}}. `species` maps barcodes to names."""
    if pcrs is None:
        names = [*SAMPLES, *["blank"] * blank]
        pcrs = pd.DataFrame([("lib", f"{s}{n}", s) for s in names for n in (1, 2)])
    pcrs = pcrs.rename(columns=dict(enumerate(["library", "pcr", "sample"])))
    pcrs["control"] = np.where(pcrs["sample"].str.startswith("blank"), "negative", "")
    rows = [
        (sequence, pcr.library, pcr.pcr, count)
        for sequence, counts in reads.items()
        for pcr in pcrs.itertuples()
        if (count := counts.get(pcr.pcr, counts.get(pcr.sample, 0)))
    ]
    occurrences = pd.DataFrame(rows, columns=schemas.OCCURRENCES.names).astype(
        {"id": str, "reads": int}
    )
    totals = occurrences.groupby("id", as_index=False)[["reads"]].sum()
    totals = totals.sort_values(["reads", "id"], ascending=[False, True], ignore_index=True)
    name = pd.Series([(species or {}).get(sequence, "") for sequence in totals["id"]], dtype=str)
    columns = dict.fromkeys(["taxon", "lineage", "species", "best_species"], name)
    sequences = totals.assign(
        sequence=totals["id"],
        rank="",
        candidates=candidates,
        identity=1.0 * (name != ""),
        **columns,
    )
    kept = pcrs["pcr"].map(occurrences.groupby("pcr")["reads"].sum()).fillna(0).astype(int)
    fates = pcrs[["library", "pcr"]].assign(fate="kept", reads=kept)
    fates.loc[len(fates)] = ["lib", "", "unused_tag_pair", unused_pair_reads]
    curation_settings = CurationSettings(**settings)
    result = curate_sequences(
        sequences,
        occurrences,
        pcrs,
        fates,
        tags=tags,
        filters_artefacts=True,
        settings=curation_settings,
    )
    assert result.kept["reads"].sum() + result.removed["reads"].sum() == kept.sum()
    return result


def get_kept_reads(result, sequence):
    return result.kept[result.kept["id"] == sequence].groupby("sample")["reads"].sum().to_dict()


def get_reasons(result, sequence):
    return dict(result.removed.loc[result.removed["id"] == sequence, ["sample", "reason"]].values)


def in_all_samples(reads):
    return dict.fromkeys(SAMPLES, reads)


def test_an_error_is_merged_into_its_parent_and_listed():
    error = substitute(COMMON, 50)
    result = run_curation({COMMON: {"a": 5000}, error: {"a": 150}})
    assert get_kept_reads(result, COMMON) == {"a": 10_300}
    assert set(result.removed["folded_into"]) == {COMMON}
    assert result.removed["folded_reads"].tolist() == [150, 150]


def test_a_sister_species_one_base_away_is_not_merged():
    sister = substitute(COMMON, 50)
    reads = {COMMON: {"a": 5000, "b": 5000}, sister: {"a": 150, "b": 8}}
    reads |= {substitute(COMMON, index): {"a": 20} for index in range(5)}
    result = run_curation(reads, {COMMON: "Alba una", sister: "Alba duo"})
    assert get_kept_reads(result, sister) == {"a": 300}
    assert get_reasons(result, sister) == {"b": "error_variant"}


def test_sisters_that_are_each_others_candidates_stay_apart():
    sister = substitute(COMMON, 50)
    species = {COMMON: "Alba una", sister: "Alba duo"}
    result = run_curation(
        {COMMON: {"a": 5000}, sister: {"a": 250}}, species, candidates="Alba duo;Alba una"
    )
    assert get_kept_reads(result, sister) == {"a": 500}


def test_a_sister_species_does_not_count_towards_the_error_rate():
    sister, other_sister = substitute(COMMON[:40], 20), substitute(OTHER[:40], 20)
    reads = {COMMON[:40]: 5000, OTHER[:40]: 5000, sister: 600, other_sister: 75}
    species = {sequence: f"Alba {index}" for index, sequence in enumerate(reads)}
    result = run_curation({sequence: {"a": count} for sequence, count in reads.items()}, species)
    assert result.removed.empty


def test_an_unreferenced_sister_is_validated_by_a_sample_without_its_parent():
    sister = substitute(COMMON, 50)
    result = run_curation({COMMON: {"a": 5000}, sister: {"a": 150, "b": 300}})
    assert get_kept_reads(result, sister) == {"a": 300, "b": 600}


@pytest.mark.parametrize("junction", [10, 50, 90])
def test_a_chimera_is_removed_unless_it_is_a_barcode(junction):
    chimera = COMMON[:junction] + OTHER[junction:]
    reads = {COMMON: {"a": 5000}, OTHER: {"a": 900}, chimera: {"a": 100}}
    assert get_reasons(run_curation(reads), chimera) == {"a": "chimera"}
    assert get_kept_reads(run_curation(reads, {chimera: "Alba mixta"}), chimera) == {"a": 200}


@pytest.mark.parametrize("rate", [0.0005, 0.02])
def test_the_tag_jump_rate_is_estimated_from_the_blanks(rate):
    generator, reads = np.random.default_rng(1), {}
    for number in range(20):
        jumped_reads = {
            f"{s}{n}": generator.poisson(rate * 40_000 / 10)
            for s in [*SAMPLES, "blank"]
            for n in (1, 2)
        }
        source = SAMPLES[number % 4]
        reads[make_sequence(100 + number)] = jumped_reads | {
            f"{source}1": 20_000,
            f"{source}2": 20_000,
        }
    result = run_curation(reads | {RARE: {"a": 6}}, blank=True)
    assert result.pcrs["tag_jump_rate"][0] == pytest.approx(rate, rel=0.25)
    assert result.kept.groupby("id")["sample"].nunique().tolist() == [1] * 21


def test_without_blanks_the_fallback_rate_is_used_and_reported():
    result = run_curation({COMMON: {"a": 50_000, "b": 40, "c": 1000}})
    assert get_reasons(result, COMMON) == {"b": "tag_jump"}
    assert set(result.pcrs["rate_from"]) == {"fallback"}


def test_one_tag_jumps_reach_the_pcrs_that_share_a_tag():
    pairs = {"a": "AA", "b": "AC", "c": "GG", "d": "TT"}
    tags = [("lib", f"{s}{n}", f"{f}{n}", f"{r}{n}") for s, (f, r) in pairs.items() for n in (1, 2)]
    reads = {COMMON: {"a": 50_000, "b": 300, "c": 300}}
    result = run_curation(reads, tags=tags, unused_pair_reads=8000, tag_jump_rate=0)
    assert get_reasons(result, COMMON) == {"b": "tag_jump"}


def test_unused_tag_pairs_measure_the_rate_of_jumps():
    """On a chequerboard of 8 by 8 tags, 3 reads jump into a wrong PCR for 4 onto unused pairs."""
    pairs = [(f"F{f}", f"R{r}") for f in range(8) for r in range(8) if (f + r) % 2]
    pcrs = pd.DataFrame([("lib", f + r, f + r) for f, r in pairs])
    tags = [("lib", f + r, f, r) for f, r in pairs]
    reads = {COMMON: dict.fromkeys(pcrs[1], 10_000)}
    without, measured = (
        run_curation(reads, pcrs=pcrs, tags=tags, unused_pair_reads=unused_pair_reads).pcrs[
            "tag_jump_rate"
        ][0]
        for unused_pair_reads in (0, 3200)
    )
    assert measured - without == pytest.approx(3 / 4 * 3200 / 320_000, rel=0.05)


def test_a_reagent_contaminant_is_removed_except_far_above_the_blank_level():
    reagent = {"blank": 60, "a": 30, "b": 150, "c": 70, "d": 1500}
    result = run_curation({COMMON: in_all_samples(20_000), RARE: reagent}, blank=True)
    assert get_kept_reads(result, RARE) == {"d": 3000}
    assert set(get_reasons(result, RARE).values()) == {"contaminant"}


def test_a_common_species_that_contaminated_a_blank_is_kept_in_the_samples():
    reads = {
        COMMON: in_all_samples(3000) | {"blank": 1500},
        OTHER: in_all_samples(9000),
        RARE: {"a": 5},
    }
    result = run_curation(reads, blank=True)
    assert get_kept_reads(result, COMMON) == in_all_samples(6000)
    assert get_kept_reads(result, RARE) == {"a": 10}


def test_a_dominant_species_in_a_blank_does_not_raise_the_tag_jump_rate():
    others = {make_sequence(seed): {"a": 1000, "b": 12} for seed in range(4, 8)}
    result = run_curation({COMMON: in_all_samples(6000) | {"blank": 150}} | others, blank=True)
    assert result.pcrs["tag_jump_rate"][0] < 0.001
    assert get_kept_reads(result, make_sequence(4)) == {"a": 2000, "b": 24}
    assert get_kept_reads(result, COMMON) == in_all_samples(12_000)


def test_sporadic_contaminants_in_blanks_set_a_background_for_traces_only():
    sporadic = {make_sequence(seed): {"blank": 200} for seed in (4, 5, 6)}
    reads = {COMMON: in_all_samples(50_000), RARE: {"a": 20, "b": 100}}
    assert get_kept_reads(run_curation(reads | sporadic, blank=True), RARE) == {"b": 200}


def test_a_blank_applies_only_to_its_own_library():
    pcrs = pd.DataFrame([("1", "a", "a"), ("1", "n", "blank"), ("2", "b", "b"), ("2", "c", "c")])
    reads = {COMMON: in_all_samples(20_000), RARE: {"blank": 60, "a": 50, "b": 50}}
    assert get_kept_reads(run_curation(reads, pcrs=pcrs), RARE) == {"b": 50}


def test_a_blank_in_a_file_of_its_own_applies_to_the_single_sample_files_of_its_batch():
    pcrs = pd.DataFrame([(name, name, name) for name in ("a", "blank", "b")])
    reads = {COMMON: in_all_samples(20_000), RARE: {"blank": 60, "a": 50, "b": 50}}
    assert get_kept_reads(run_curation(reads, pcrs=pcrs), RARE) == {}
    assert get_kept_reads(run_curation(reads, pcrs=pcrs.assign(Batch=list("xxy"))), RARE) == {
        "b": 50
    }


def test_one_replicate_is_enough_only_where_the_other_failed():
    reads = {COMMON: {"a": 9000, "b1": 9000, "b2": 30}, RARE: {"a1": 40, "b1": 40}}
    result = run_curation(reads)
    assert (get_kept_reads(result, RARE), get_reasons(result, RARE)) == (
        {"b": 40},
        {"a": "unreplicated"},
    )
    assert result.pcrs["pcr"][~result.pcrs["failed"]].tolist() == ["a1", "a2", "b1"]


def test_singleton_raw_windows_are_merged_into_their_species():
    singletons = {make_sequence(seed): {"a1" if seed % 2 else "b1": 1} for seed in range(10, 50)}
    result = run_curation(
        {COMMON: {"a": 50}} | singletons, dict.fromkeys([COMMON, *singletons], "Alba una")
    )
    assert get_kept_reads(result, COMMON) == {"a": 120}
    assert result.removed[["id", "reads", "folded_reads"]].values.tolist() == [
        ["", 0, 20],
        ["", 20, 0],
    ]


def test_one_species_is_one_motu_with_a_name_or_without():
    sequences = [
        COMMON,
        make_sequence(7),
        substitute(COMMON, 5),
        OTHER,
        substitute(OTHER, 5, 9),
        substitute(OTHER, *range(0, 60, 9)),
    ]
    reads = {sequence: {"a": 900 - 10 * index} for index, sequence in enumerate(sequences)}
    species = dict(zip(sequences, ["Alba una", "Alba una", "Alba duo"], strict=False))
    centroids = dict(run_curation(reads, species).kept[["id", "motu"]].values)
    assert [sequences.index(centroids[sequence]) for sequence in sequences] == [0, 0, 2, 3, 3, 5]


@pytest.mark.parametrize("seed", range(3))
def test_motus_do_not_depend_on_the_size_of_a_batch(seed, monkeypatch):
    generator = random.Random(seed)
    rows = [
        (
            substitute(make_sequence(generator.randrange(5)), *generator.sample(range(12), 3)),
            generator.choice(["", "", "Alba", "Bela"]),
            *generator.choices([-1, 0, 1], [30, 1, 1], k=2),
        )
        for _ in range(200)
    ]
    sequences = pd.DataFrame(rows, columns=["sequence", "lineage", "species_id", "barcode_id"])
    baseline = motus.cluster_motus(sequences, 0.97).tolist()
    monkeypatch.setattr(motus, "INITIAL_BATCH_SIZE", 1)
    assert motus.cluster_motus(sequences, 0.97).tolist() == baseline
    assert 20 < len(set(baseline)) < 150


def test_disabled_curation_removes_and_clusters_nothing():
    reads = {COMMON: in_all_samples(5000) | {"blank": 3}, substitute(COMMON, 5): {"a1": 1}}
    result = run_curation(reads, blank=True, enabled=False)
    assert result.removed.empty
    assert result.kept["id"].equals(result.kept["motu"])


@pytest.mark.parametrize("seed", range(12))
def test_random_tables_conserve_reads_and_leave_the_blanks_empty(seed):
    generator = random.Random(seed)
    sequences = [
        COMMON,
        OTHER,
        COMMON[:50] + OTHER[50:],
        *(substitute(COMMON, *range(n)) for n in (1, 2, 3)),
    ]
    pcrs = [f"{sample}{n}" for sample in [*SAMPLES, "blank"] for n in (1, 2)]
    reads = {
        sequence: {pcr: int(10 ** generator.uniform(-2, 4)) for pcr in pcrs}
        for sequence in generator.sample(sequences, seed % 7)
    }
    result = run_curation(reads, blank=True)
    assert "blank" not in set(result.kept["sample"])
    assert set(result.removed["folded_into"]) - {""} <= set(result.kept["id"])


def test_stop_codons_are_flagged_only_for_a_coding_marker():
    codons = [a + b + c for a in "ACG" for b in "ACGT" for c in "AT"] + ["TTA"] * 6
    genes = ["C" + "".join(random.Random(seed).choices(codons, k=100)) for seed in range(9)]
    pseudogene = genes[0][:31] + "TAA" + genes[0][34:]
    assert flag_stop_codons([*genes, pseudogene], None).tolist() == [False] * 9 + [True]
    assert flag_stop_codons([*genes, *[pseudogene] * 5], None).tolist() == [False] * 9 + [True] * 5
    assert flag_stop_codons([make_sequence(seed, 170) for seed in range(20)], None).isna().all()
    assert flag_stop_codons([], None).empty
