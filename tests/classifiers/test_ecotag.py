import csv
import gzip
import re
import subprocess
import sys

import pandas as pd
import pytest

from fyke.assignment.decision import assign_taxonomy
from fyke.classifiers.ecotag.settings import OBITOOLS_SETTINGS, EcotagSettings
from fyke.classifiers.model_directory import load_taxonomy
from fyke.classifiers.prediction_files import read_predictions
from fyke.classifiers.stages import classify_shard, train_model
from fyke.core.frames import write_parquet
from fyke.core.schemas import VARIANTS
from fyke.reference.records import parse_fasta
from fyke.reference.settings import ReferenceSettings
from fyke.reference.stage import prepare_reference
from fyke.samplesheet.design import Primers
from fyke.sequence.alphabet import reverse_complement
from helpers.references import draw_sequence

V05 = Primers("TTAGATACCCCACTATGC", "TAGAACAGGCTCCTCTAG")
MFZR = Primers("TCCACTAATCACAARGATATTGGTAC", "WACTAATCAATTWCCAAATCCTCC")


def train_ecotag(directory, reference, taxonomy=None, primers=()):
    prepared, model = directory / "reference.json", directory / "model"
    prepare_reference(reference, taxonomy, primers, ReferenceSettings(), prepared, directory / "r")
    train_model("ecotag", prepared, {}, 0, 1, directory / "checkpoints", model)
    return model


def assign_sequences(model, sequences, shards=1, threads=1, **options):
    settings, variants = EcotagSettings(**options), model.parent / "variants.parquet"
    ids = [f"{number:04x}" for number in range(len(sequences))]
    write_parquet(variants, pd.DataFrame({"id": ids, "sequence": sequences, "reads": 1}), VARIANTS)
    files = [model.parent / f"{shard}.parquet" for shard in range(shards)]
    for shard, file in enumerate(files):
        classify_shard(
            model, settings.get_model_settings(), [variants] * 2, shard, shards, threads, file
        )
    return assign_taxonomy(
        *read_predictions(files), load_taxonomy(model), settings, settings.threshold
    )


def substitute_bases(sequence, *positions):
    return "".join(
        "CGTA"["ACGT".index(base)] if position in positions else base
        for position, base in enumerate(sequence)
    )


BARCODE, SHARED, UNRELATED = (draw_sequence(100, seed) for seed in (1, 2, 3))


@pytest.fixture
def model(tmp_path):
    records = {
        "a Piscia;Albidae;Alba;Alba una": BARCODE,
        "b Piscia;Albidae;Alba;Alba duo": substitute_bases(BARCODE, 10, 20),
        "d Piscia;Belidae;Bela;Bela rara": SHARED,
        "c Piscia;Belidae;Bela;Bela vulgaris": SHARED,
        "e Piscia;Belidae;Bela;Bela vulgaris": SHARED,
    }
    reference = tmp_path / "reference.fasta"
    reference.write_text(
        "".join(f">{header}\n{sequence}\n" for header, sequence in records.items())
    )
    return train_ecotag(tmp_path, reference)


def test_one_sequence_of_several_species_gives_their_ancestor_and_the_candidates(model):
    row = assign_sequences(model, [SHARED]).iloc[0]
    assert (row.taxon, row.candidates) == ("Bela", "Bela rara;Bela vulgaris")
    assert (row.best_species, row.best_match, row.identity) == ("Bela vulgaris", "d", 1)


def test_a_sister_as_close_to_the_best_match_as_the_query_widens_the_answer(model):
    table = assign_sequences(
        model, [substitute_bases(BARCODE, 50), substitute_bases(BARCODE, 50, 60)]
    )
    assert table.taxon.tolist() == ["Alba una", "Alba"]
    assert table.identity.tolist() == [0.99, 0.98]


def test_unreferenced_taxa_get_a_higher_rank_or_none(model):
    table = assign_sequences(
        model, [substitute_bases(SHARED, *range(0, 100, 10)), UNRELATED, "N" * 30, ""]
    )
    assert table.taxon.tolist() == ["Belidae", "unknown", "unknown", "unknown"]
    assert table.ecotag_taxon[0] == "Bela"


def test_a_reversed_query_is_assigned_except_with_the_obitools_preset(model):
    query = [reverse_complement(BARCODE)]
    assert assign_sequences(model, query).loc[0, ["taxon", "reversed"]].tolist() == [
        "Alba una",
        True,
    ]
    assert assign_sequences(model, query, **OBITOOLS_SETTINGS).identity[0] < 0.8


def test_an_assignment_does_not_depend_on_other_queries_shards_or_threads(model):
    queries = [
        substitute_bases(sequence, *range(n))
        for sequence in (BARCODE, SHARED)
        for n in (0, 1, 4, 30)
    ]
    expected = assign_sequences(model, queries)
    pd.testing.assert_frame_equal(assign_sequences(model, queries, shards=11, threads=2), expected)
    assert assign_sequences(model, queries[::-1]).taxon.tolist() == expected.taxon.tolist()[::-1]


def test_a_run_with_no_sequences_gives_an_empty_table(model):
    assert assign_sequences(model, [], shards=2).shape[0] == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("reference", "taxonomy"),
    [
        ("db_v05_r117_taxo.fasta.gz", None),
        ("db_v05_r117.fasta.gz", "taxdump_derived"),
        ("expected_obitools1/db.fasta.gz", "expected_obitools1/taxdump.tar.gz"),
    ],
)
def test_wolf_sequences_get_the_answers_of_obitools(data, tmp_path, reference, taxonomy):
    wolf = data / "wolf"
    model = train_ecotag(tmp_path, wolf / reference, taxonomy and wolf / taxonomy, (V05,))
    for directory, count in (("phred33", 21), ("as_published", 26)):
        path = wolf / "expected_obitools1" / directory / "7_ecotag_nocache.fasta.gz"
        headers, sequences = zip(
            *parse_fasta(gzip.decompress(path.read_bytes()).decode()), strict=True
        )
        table = assign_sequences(model, sequences, **OBITOOLS_SETTINGS)

        def extract_values(pattern, headers=headers):
            return [re.search(pattern, header)[1] for header in headers]

        assert len(table) == count
        assert table.taxon.tolist() == extract_values(r" scientific_name=([^;]*)")
        assert table.best_match.tolist() == extract_values(r"best_match={'db': '(.*?)'")
        assert list(map(str, table.identity)) == extract_values(r"best_identity={'db': (.*?)}")


@pytest.mark.slow
def test_an_untrimmed_mislabelled_reference_gives_the_mock_no_wrong_species(data, tmp_path):
    mock = data / "coi-mock"
    model = train_ecotag(
        tmp_path, mock / "COInr_reduced.fasta.gz", mock / "taxonomy_reduced.tsv", (MFZR,)
    )
    composition = list(
        csv.DictReader((mock / "mock_composition_mfzr.csv").read_text().splitlines())
    )
    table = assign_sequences(model, [row["asv"] for row in composition])
    assert (table.taxon[0], table.identity[0]) == ("Caenis pusilla", 1)
    for row, species in zip(composition, table.species, strict=True):
        assert not species or species.startswith(row["taxon"])


def test_the_stages_of_a_run_do_not_import_pandas(model):
    assign_sequences(model, [BARCODE, UNRELATED])
    script = """
import sys
from pathlib import Path
from fyke.assignment.stage import Assigner
from fyke.classifiers.stages import classify_shard

classify_shard(Path("model"), {}, [Path("variants.parquet")], 0, 1, 1, Path("p.parquet"))
Assigner(Path("model"), [Path("p.parquet")], {}).write_assignments(Path("a.parquet"), Path("a.tsv"))
sys.exit("pandas" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], cwd=model.parent, check=True)
