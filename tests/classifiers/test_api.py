import inspect
import json
import subprocess
import sys

import pandas as pd
import pytest
import typer
from typer.testing import CliRunner

import fyke
from fyke.classifiers.manifest import check_model
from fyke.cli.classify import classify
from fyke.cli.train import train
from fyke.core.errors import DataError, UsageError
from fyke.core.extras import EXTRA_MODULES
from fyke.samplesheet.design import Primers
from fyke.sequence.alphabet import reverse_complement
from helpers.golden import RELEASED_MODELS
from helpers.references import FORWARD, REVERSE, draw_sequence

UNA_BARCODE, DUO_BARCODE = draw_sequence(70, 1), draw_sequence(70, 2)
DISTANT = UNA_BARCODE[:30] + UNA_BARCODE[32:]


@pytest.fixture
def reference(tmp_path):
    path = tmp_path / "my reference.fasta"
    path.write_text(
        f">a Piscia;Albidae;Alba;Alba una\n{FORWARD}{UNA_BARCODE}{reverse_complement(REVERSE)}\n"
        f">b Piscia;Albidae;Alba;Alba duo\n{DUO_BARCODE}\n"
        ">c Piscia;Albidae;Alba;Alba tres\nnot sent!\n"
    )
    return path


@pytest.fixture
def model(reference, tmp_path):
    return fyke.train("ecotag", reference, tmp_path / "model", primers=(FORWARD, REVERSE)).folder


def invoke_command(*arguments):
    app = typer.Typer()
    app.command()(train)
    app.command()(classify)
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_each_query_gets_a_row_in_order_with_its_own_id(model, tmp_path):
    queries = tmp_path / "queries.csv"
    queries.write_text(
        f"\ufeffID;Sequence\r\nNA;{DUO_BARCODE.lower()}\r\n001;{UNA_BARCODE}\r\n001;{DUO_BARCODE}\r\n"
    )
    table = fyke.classify(queries, model)
    assert table.id.tolist() == ["NA", "001", "001"]
    assert table.taxon.tolist() == ["Alba duo", "Alba una", "Alba duo"]
    assert fyke.classify({"x": UNA_BARCODE}, model).loc[0, ["id", "identity"]].tolist() == ["x", 1]
    assert fyke.classify([], model).empty


def test_settings_reach_the_decision_and_a_misspelt_one_is_rejected(model):
    assert fyke.classify([DISTANT], model).taxon[0] == "Alba"
    assert (
        fyke.classify([DISTANT], model, settings={"species_identity": 0.9}).taxon[0] == "Alba una"
    )
    with pytest.raises(UsageError, match="treshold"):
        fyke.classify([UNA_BARCODE], model, settings={"treshold": 0.5})
    with pytest.raises(UsageError, match="chose none"):
        fyke.classify([UNA_BARCODE], model, settings={"threshold": "fitted"})


def test_a_model_that_changes_between_calls_is_read_again(model, tmp_path):
    assert fyke.classify([UNA_BARCODE], model).taxon[0] == "Alba una"
    renamed = tmp_path / "renamed.fasta"
    renamed.write_text(f">a Piscia;Albidae;Alba;Alba nova\n{UNA_BARCODE}\n")
    fyke.train("ecotag", renamed, model)
    assert fyke.classify([UNA_BARCODE], model).taxon[0] == "Alba nova"
    (model / "weights.safetensors").write_bytes(b"")
    with pytest.raises(DataError, match="damaged"):
        fyke.classify([UNA_BARCODE], model)


def test_the_error_names_a_query_that_is_not_dna(model):
    with pytest.raises(DataError, match=r"sequence q2: .* no DNA: EL"):
        fyke.classify({"q1": UNA_BARCODE, "q2": "MKVLE"}, model)


def test_the_commands_train_and_classify_and_list_unused_records(reference, tmp_path):
    directory, queries, out = tmp_path / "m", tmp_path / "q.fasta", tmp_path / "out.tsv"
    queries.write_text(f">q size=2\n{DISTANT}\n")
    options = ["--reference", reference, "--out", directory, "--primers", FORWARD, REVERSE]
    assert (
        "2 records of 2 species" in invoke_command("train", "--method", "ecotag", *options).output
    )
    assert "c\tAlba tres\t" in (tmp_path / "m.rejected.tsv").read_text()
    for extra, taxon in (([], "Alba"), (["--preset", "obitools"], "Alba una")):
        invoke_command("classify", queries, "--model", directory, "--out", out, *extra)
        assert pd.read_csv(out, sep="\t").loc[0, ["id", "taxon"]].tolist() == ["q", taxon]
    with pytest.raises(UsageError, match="write over an input"):
        invoke_command("classify", queries, "--model", directory, "--out", queries)


def test_training_replaces_a_model_but_no_other_directory(reference, model):
    fyke.train("ecotag", reference, model, seed=7)
    assert check_model(model, "ecotag").seed == 7
    (model / "notes.txt").write_text("mine")
    for out in (model, reference.parent, reference):
        with pytest.raises(UsageError, match="other than a model"):
            fyke.train("ecotag", reference, out)
    assert (model / "notes.txt").read_text() == "mine"


def test_a_model_of_another_method_or_other_primers_is_rejected(model):
    check_model(model, "ecotag", [Primers(FORWARD, REVERSE), Primers("", "")])
    with pytest.raises(DataError, match="model of ecotag, not of cnn"):
        check_model(model, "cnn")
    with pytest.raises(DataError, match=f"trained for the primers {FORWARD}"):
        check_model(model, "ecotag", [Primers(REVERSE, FORWARD)])


@pytest.mark.parametrize("name", ["manifest.json", "taxonomy.json", "weights.safetensors"])
def test_a_truncated_model_file_is_rejected(model, name):
    (model / name).write_bytes((model / name).read_bytes()[:-5])
    with pytest.raises(DataError, match=f"damaged: {name}"):
        fyke.classify([UNA_BARCODE], model)


def test_a_model_saved_by_a_newer_fyke_is_refused(model):
    (model / "manifest.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(DataError, match="format 2"):
        check_model(model, "ecotag")


@pytest.fixture
def without_torch(monkeypatch):
    monkeypatch.setitem(EXTRA_MODULES, "networks", "an_absent_module")


@pytest.mark.parametrize("method", ["cnn", "cnn-raw", "protopnet", "phylo"])
@pytest.mark.usefixtures("without_torch")
def test_training_without_torch_stops_before_reading_the_reference(method, tmp_path):
    with pytest.raises(UsageError, match=rf"{method} needs the extra 'networks'.*pip install"):
        fyke.train(method, tmp_path / "absent.fasta", tmp_path / "model")


@pytest.mark.parametrize("name", ["cnn", "cnn-raw", "protopnet", "phylo-embedding"])
@pytest.mark.usefixtures("without_torch")
def test_classifying_without_torch_stops_before_reading_the_queries(name, tmp_path):
    options = ["--model", RELEASED_MODELS / name, "--out", tmp_path / "out.tsv"]
    with pytest.raises(UsageError, match=r"needs the extra 'networks'.*pip install"):
        invoke_command("classify", tmp_path / "absent.fasta", *options)


@pytest.mark.usefixtures("without_torch")
def test_the_stored_kind_of_a_phylo_model_decides_whether_it_needs_torch():
    assert fyke.classify([], RELEASED_MODELS / "phylo", settings={"model": "embedding"}).empty
    with pytest.raises(UsageError, match="needs the extra"):
        fyke.classify([], RELEASED_MODELS / "phylo-embedding", settings={"model": "alignment"})


def test_thresholds_of_posterior_are_accepted_and_ignored_by_other_methods(model):
    settings = {"company_threshold": 0.1, "Exact-Threshold": None}
    assert fyke.classify([UNA_BARCODE], model, settings=settings).taxon[0] == "Alba una"


@pytest.mark.parametrize(
    ("module", "slow_modules"),
    [
        ("classifiers.manifest", {"numpy", "pandas"}),
        ("classifiers.stages", {"pyarrow", "pandas", "numba", "torch"}),
        ("classifiers.posterior.method", {"scipy", "pandas", "numba", "torch"}),
        ("classifiers.ecotag.method", {"scipy", "pandas", "numba", "torch"}),
        ("assignment.stage", {"pandas", "numba", "torch", "rapidfuzz"}),
    ],
)
def test_a_stage_imports_no_slow_library_that_it_does_not_use(module, slow_modules):
    script = f"import sys, fyke.{module}; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert not slow_modules & set(loaded.stdout.split())


@pytest.mark.parametrize("name", fyke.__all__)
def test_notebooks_can_read_the_signatures(name):
    assert inspect.signature(getattr(fyke, name)).parameters["threads"].default == 1
