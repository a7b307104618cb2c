"""Properties of every method. The tests under neural/ check them for each network."""

import json

import pytest
from safetensors.numpy import load_file

import fyke
from fyke.sequence.alphabet import reverse_complement
from fyke.sequence.joined import JOIN_SPACER
from helpers.references import (
    FORWARD,
    REVERSE,
    draw_sequence,
    get_species_name,
    mutate_sequence,
    simulate_barcodes,
    write_reference,
)

SHARED = draw_sequence(64, 1)
SHARING_RECORDS = [
    ("Piscia;Cetidae;Ceta;Ceta rara", SHARED),
    *[("Piscia;Cetidae;Ceta;Ceta vulgaris", SHARED)] * 9,
]
LEFT, RIGHT = draw_sequence(24, 3), draw_sequence(24, 4)
SAME_END_RECORDS = [
    (f"Piscia;Dorsidae;Dorsa;Dorsa {epithet}", LEFT + draw_sequence(16, seed) + RIGHT)
    for seed, epithet in enumerate(["rara", "vulgaris", "vulgaris", "vulgaris"])
]
RECORDS = [*simulate_barcodes().items(), *SHARING_RECORDS, *SAME_END_RECORDS]


@pytest.fixture(
    scope="module", params=["posterior", "ecotag", pytest.param("phylo", marks=pytest.mark.slow)]
)
def model(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp(request.param)
    reference = write_reference(directory / "reference.fasta", RECORDS)
    return fyke.train(request.param, reference, directory / "model", primers=(FORWARD, REVERSE))


def test_a_shared_barcode_names_the_ancestor_and_lists_the_species(model):
    [row] = fyke.classify([SHARED], model).itertuples()
    assert row.taxon == "Ceta"
    assert set(row.candidates.split(";")) == {"Ceta rara", "Ceta vulgaris"}


def test_distant_dna_gets_no_species_and_reports_its_identity(model):
    barcode = RECORDS[0][1]
    table = fyke.classify([barcode, mutate_sequence(barcode, 13), draw_sequence(64, 2)], model)
    assert (table["rank"] == "species").tolist() == [True, False, False]
    assert table["taxon"][2] == "unknown"
    assert table["identity"][:2].tolist() == pytest.approx([1, 0.8], abs=0.05)


def test_a_single_candidate_is_listed_on_either_strand(model):
    lineage, barcode = RECORDS[0]
    table = fyke.classify([barcode, reverse_complement(barcode)], model)
    assert table.candidates.tolist() == [get_species_name(lineage)] * 2
    assert table.identity.tolist() == [1, 1]


def test_joined_mates_are_named_by_the_bases_that_were_read(model):
    lineage, barcode = RECORDS[0]
    joined = barcode[:26] + JOIN_SPACER + barcode[-24:]
    queries = [
        joined,
        reverse_complement(joined),
        barcode[:34] + JOIN_SPACER + barcode[-34:],
        barcode,
        LEFT + JOIN_SPACER + RIGHT,
        draw_sequence(24, 5) + JOIN_SPACER + draw_sequence(24, 6),
        mutate_sequence(barcode[:26], 5) + JOIN_SPACER + barcode[-24:],
    ]
    table = fyke.classify(queries, model)
    assert table.taxon[:6].tolist() == [*[get_species_name(lineage)] * 4, "Dorsa", "unknown"]
    assert table.candidates[4] == "Dorsa rara;Dorsa vulgaris"
    assert table.identity[[0, 4, 6]].tolist() == pytest.approx([1, 1, 0.9], abs=0.02)


def test_a_saved_model_is_plain_arrays_with_a_manifest_of_its_inputs(model):
    documents = {path.name: json.loads(path.read_bytes()) for path in model.folder.glob("*.json")}
    assert {path.name for path in model.folder.iterdir()} == {*documents, "weights.safetensors"}
    assert load_file(model.folder / "weights.safetensors")
    manifest = documents["manifest.json"]
    assert manifest["format"] == 1
    assert manifest["primers"] == [{"forward": FORWARD, "reverse": REVERSE}]
    assert manifest["reference_checksum"] == model.reference.checksum
    assert "Ceta vulgaris" in json.dumps(documents["taxonomy.json"])
