"""Models that the release stored still load, and give the golden assignments."""

import pytest

import fyke
from fyke.core.frames import write_tsv
from helpers.commands import read_result_table
from helpers.golden import GOLDEN, RELEASED_MODELS, assert_close_table


@pytest.mark.parametrize(
    ("model", "golden_path"),
    [
        *((name, f"demo/{name}") for name in ("posterior", "ecotag", "phylo")),
        pytest.param("cnn", "demo/cnn", marks=pytest.mark.slow),
        pytest.param("protopnet", "demo/protopnet", marks=pytest.mark.slow),
        pytest.param("phylo-embedding", "embedding/phylo", marks=pytest.mark.slow),
    ],
)
def test_a_released_model_gives_the_golden_assignments(model, golden_path, tmp_path):
    table = fyke.classify(GOLDEN / "demo/variants.fasta", RELEASED_MODELS / model)
    write_tsv(tmp_path / "assignments.tsv", table.sort_values("id"))
    assert_close_table(
        read_result_table(tmp_path / "assignments.tsv"),
        read_result_table(GOLDEN / golden_path / "assignments.tsv"),
    )
