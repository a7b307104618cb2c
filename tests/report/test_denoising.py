"""The report describes the denoising algorithm that ran."""

import json
from dataclasses import replace
from xml.etree import ElementTree

import pandas as pd

from fyke.core.frames import write_parquet
from fyke.core.schemas import ERROR_RATES
from fyke.pipeline.config import load_config
from helpers.results import make_lineage, make_pcr, write_run, write_test_report

READS = {"ecotag": {make_lineage("alba"): {"a": 900}}}


def write_page(directory, rates, **options):
    run, methods = write_run(directory, [make_pcr("a", batch="spring")], READS)
    run = replace(run, error_rates=directory / "error_rates.parquet")
    write_parquet(run.error_rates, pd.DataFrame(rates, columns=ERROR_RATES.names), ERROR_RATES)
    settings = load_config(None, options).model_dump(mode="json")
    provenance = json.loads(run.provenance.read_text()) | {"settings": settings}
    run.provenance.write_text(json.dumps(provenance))
    return write_test_report(directory, run, methods).read_text()


def test_fitted_error_rates_are_drawn_against_the_observed_ones(tmp_path):
    rates = [
        ("1", "A>G", "reliable", "asv1", 2e-4, 3e-4),
        ("1", "A>C", "uncertain", "asv1", 0.0, 2e-5),
        ("1", "deletion in 4-base homopolymer", "", "asv1", 0.02, 0.01),
    ]
    page = write_page(tmp_path, rates)
    texts = set(ElementTree.parse(tmp_path / "figures/error_rates.svg").getroot().itertext())
    assert {"Fitted rate", "Observed rate", "10⁻⁴", "A>C, spring"} <= texts
    assert "<td>spring</td>" in page
    assert "with an error model" in page
    assert "(obiclean;" not in page
    assert "added error variants" not in page


def test_a_marker_under_obiclean_claims_no_error_model(tmp_path):
    page = write_page(tmp_path, [], markers={"teleo": {"denoising": {"min_count": 4}}})
    assert "fewer than 4 reads" in page
    assert "added error variants" in page
    assert "error model" not in page
    assert not (tmp_path / "figures/error_rates.svg").exists()
