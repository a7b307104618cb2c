import pytest

from fyke.core.errors import UsageError
from fyke.pipeline.config import load_config
from helpers.environment import ROOT


def load_config_text(directory, text, **options):
    (directory / "config.yaml").write_bytes(text.encode())
    return load_config(directory / "config.yaml", options)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("referense: x", "no setting referense. Did you mean reference?"),
        ("curation: {min_raeds: 3}", "Did you mean curation.min_reads?"),
        ("min_overlap: 12", "Did you mean reading.min_overlap?"),
        ("denoising:\nmin_count: 3", "Did you mean denoising.min_count or cnn-raw.min_count?"),
        ("reading.min_length: 80", "write `reading:`, and indent `min_length:`"),
        ("reading: {min_length:80}", "put a space after each colon"),
        ("denoising: {ratio: 0,05}", "write decimal points"),
        ("referense:", "Did you mean reference?"),
        ("methods: [ecotg]", "no method 'ecotg'. Did you mean ecotag?"),
        ("denoising: {ratio: 5}", "denoising.ratio: Input should be less than 1, not 5"),
        ("denoising: {algorithm: model, ratio: 0.05}", "ratio applies to `algorithm: obiclean`"),
        ("sharding:\n  batch_mb: 1,000", "sharding.batch_mb: Input should be a valid number"),
        ("sharding: {shards: many}", "sharding.shards: Input should be a valid integer"),
        ("seed: 1\nSeed: 2", "seed is set twice"),
        ("reading: {min_length: 90, max_length: 80}", "min_length is above max_length"),
        ("markers: {teleo: a.fasta}", "markers.teleo: give `key: value` lines"),
        (
            "markers: {12: {reading: {min_lenght: 9}}}",
            "Did you mean markers.12.reading.min_length?",
        ),
        ("markers: {COI: {min_overlap: 12}}", "Did you mean markers.COI.reading.min_overlap?"),
        ("markers: {COI: {reading.min_length: 80}}", "write `reading:`, and indent"),
        ("markers: {COI: {ecotag: {any_identity: 2}}}", "markers.COI.ecotag.any_identity: Input"),
        ("markers: {COI: {methods: [ecotg]}}", "Did you mean ecotag?"),
        ("markers: {COI: {seed: 1}}", "markers.COI.seed: all markers share `seed`"),
        ("- a list", "key: value"),
        ("seed: [1", "line 1: expected"),
        ("reading:\n\tmin_length: 9", "line 2: found character '\\t'"),
        ("seed: 1\nreport:\n  title: Loire: spring", "line 3: mapping values are not allowed"),
        ("seed: 1\nseed: 2", "seed is set twice"),
    ],
)
def test_an_invalid_config_is_refused_with_the_cause(tmp_path, text, message):
    with pytest.raises(UsageError) as raised:
        load_config_text(tmp_path, text)
    assert message in str(raised.value)
    assert str(raised.value).count("config.yaml") == len(str(raised.value).splitlines()) == 1


def test_a_config_saved_on_windows_with_an_emptied_group(tmp_path):
    config = load_config_text(tmp_path, "\ufeffseed: 3\r\ncuration:\r\n  # min_reads: 5\r\n")
    assert (config.seed, config.curation) == (3, load_config().curation)


def test_a_config_pasted_from_a_web_page_and_saved_as_unicode(tmp_path):
    text = "report:\r\n\xa0\xa0title:\xa0Río Negro\r\n"
    (tmp_path / "config.yaml").write_bytes(text.encode("utf-16"))
    assert load_config(tmp_path / "config.yaml").report.title == "Río Negro"


def test_other_letter_case_and_decimal_commas(tmp_path):
    config = load_config_text(tmp_path, "Denoising:\n  Ratio : 0,025\nCNN_raw: {Noise: 1}")
    assert (config.denoising.ratio, config.get_method_settings("cnn-raw").noise) == (0.025, 1)


def test_keywords_in_any_case_and_one_item_for_a_list(tmp_path):
    text = "methods: [Ecotag, CNN]\npreset: OBITools\nreads: a.fq\ncomparison: {min_reads: 5}\n"
    text += (
        "reading: {phred_offset: '64'}\nsharding: {shards: Auto}\ncuration:\n  tag_jump_rate: 0,001"
    )
    config = load_config_text(tmp_path, text)
    assert (config.methods, config.preset) == (("ecotag", "cnn"), "obitools")
    assert (config.reads, config.comparison.min_reads) == ((tmp_path / "a.fq",), (5,))
    assert (config.reading.phred_offset, config.sharding.shards) == (64, "auto")
    assert config.curation.tag_jump_rate == 0.001


def test_names_that_yaml_would_take_for_numbers_stay_text(tmp_path):
    text = "out: 2024\ncluster: {account: 0123}\nreport: {title: no}\ncuration: {enabled: no}"
    config = load_config_text(tmp_path, text)
    assert (config.out.name, config.cluster.account, config.report.title) == ("2024", "0123", "no")
    assert config.curation.enabled is False


def test_paths_start_from_the_config_and_options_from_here(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path)
    config = load_config_text(
        tmp_path / "project", "samples: a.tsv\nout: old", out="new", reference=None
    )
    assert (config.samples, config.out) == (tmp_path / "project/a.tsv", tmp_path / "new")


def test_the_preset_lies_under_what_the_user_sets(tmp_path):
    config = load_config_text(tmp_path, "denoising: {ratio: 0.2}", preset="obitools")
    assert (config.denoising.ratio, config.denoising.per_pcr) == (0.2, False)
    assert config.methods == ("ecotag",)
    assert config.get_method_settings("ecotag").species_identity == 0


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("denoising: {min_count: }", "model"),
        ("denoising: {Min-Count: 10}", "obiclean"),
        ("preset: obitools", "obiclean"),
        ("preset: obitools\ndenoising: {algorithm: Model}", "model"),
    ],
)
def test_a_setting_of_obiclean_selects_that_algorithm(tmp_path, text, expected):
    assert load_config_text(tmp_path, text).denoising.algorithm == expected


def test_a_markers_settings_lie_over_the_runs_and_the_preset(tmp_path):
    text = """
        preset: obitools
        reading: {max_length: 400}
        cnn: {novelty: {accept: 0.5, detector: k2p}}
        markers:
          COI: {reading: {min_length: 300}, denoising: {ratio: 0.2}, ecotag: {any_identity: 0.8}}
          12S: {methods: cnn, denoising: {algorithm: model}, novelty: {accept: 0.6}}
    """
    config = load_config_text(tmp_path, text)
    coi, other = config.markers.values()
    assert (coi.reading.min_length, coi.reading.max_length) == (300, 400)
    assert (coi.denoising.ratio, coi.denoising.per_pcr) == (0.2, False)
    assert (coi.ecotag.any_identity, coi.ecotag.species_identity) == (0.8, 0)
    assert (coi.methods, other.methods) == (("ecotag",), ("cnn",))
    assert (other.reading, other.denoising) == (config.reading, load_config().denoising)
    assert (other.cnn.novelty.accept, other.cnn.novelty.detector) == (0.6, "k2p")
    # `fyke run` hands these values to Snakemake, which loads them again.
    assert load_config(None, config.model_dump(exclude_unset=True)) == config


def test_a_markers_setting_that_contradicts_the_runs_is_refused(tmp_path):
    text = "reading: {max_length: 100}\nmarkers: {COI: {reading: {min_length: 300}}}"
    with pytest.raises(UsageError, match=r"markers\.COI\.reading: min_length is above"):
        load_config_text(tmp_path, text)


def test_the_commented_config_shows_the_defaults(tmp_path):
    example = load_config(ROOT / "config/config.yaml")
    paths = {"samples", "reference", "out"}
    assert example.model_dump(exclude=paths) == load_config().model_dump(exclude=paths)


def test_a_tilde_that_names_no_user_is_part_of_the_path(tmp_path):
    assert load_config_text(tmp_path, "samples: ~$sheet.xlsx").samples == tmp_path / "~$sheet.xlsx"
