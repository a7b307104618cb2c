"""One run on a library that combines the layouts of `reads/test_lab_layouts.py`."""

import random

import pytest

from fyke.samplesheet.design import Primers
from helpers.commands import read_result_table, run_fyke
from helpers.fastq import PRIMERS, draw_sequence, make_amplicon, make_pairs_of_both_strands
from helpers.references import write_reference

MIFISH_MIX = [
    Primers("GTCGGTAAAACTCGTGCCAGC", "CATAGTGGGGTATCTAATCCCAGTTTG"),
    Primers("GCCGGTAAAACTCGTGCCAGC", "CATAGGAGGGTGTCTAATCCCCGTTTG"),
]
TAGS = {"east": "ACGTACGA", "west": "GGCATTCA"}
MIFISH_LENGTHS = {"Alba brevis": 170, "Bruna longa": 300, "Ceta rara": 172}
SPECIES = {"east": ["Alba brevis", "Bruna longa"], "west": ["Ceta rara"]}


@pytest.mark.slow
def test_interleaved_library_of_two_markers_with_linkers_and_a_long_amplicon(tmp_path):
    rng = random.Random(1)
    barcodes = {
        name: (draw_sequence(rng, length), draw_sequence(rng, 62))
        for name, length in MIFISH_LENGTHS.items()
    }
    write_reference(
        tmp_path / "reference.fasta",
        [
            (
                f"Piscia;{name[:4]}idae;{name.split()[0]};{name}",
                make_amplicon(mifish, primers=MIFISH_MIX[0]) + make_amplicon(teleo),
            )
            for name, (mifish, teleo) in barcodes.items()
        ],
    )
    templates = []
    for sample, names in SPECIES.items():
        tags = [TAGS[sample] + "GT"] * 2
        for mifish, teleo in map(barcodes.get, names):
            templates += [make_amplicon(mifish, *tags, primers) for primers in MIFISH_MIX]
            templates += [make_amplicon(copy + teleo, *tags) for copy in ("", PRIMERS.forward)]
    pairs = [pair for each in templates for pair in make_pairs_of_both_strands(each)] * 25
    (tmp_path / "SRR1.fastq").write_text(
        "".join(
            f"@SRR1.{number}.{mate}\n{read}\n+\n{'I' * len(read)}\n"
            for number, pair in enumerate(pairs)
            for mate, read in enumerate(pair, 1)
        )
    )
    (tmp_path / "tags.txt").write_text(
        "".join(
            f"run {sample} {tag} {primers.forward} {primers.reverse} F\n"
            for sample, tag in TAGS.items()
            for primers in (PRIMERS, *MIFISH_MIX)
        )
    )
    inputs = ["--samples", "tags.txt", "--reads", "SRR1.fastq", "--reference", "reference.fasta"]
    output = run_fyke("run", *inputs, "--out", "out", cwd=tmp_path).stdout
    for note in ("the marker teleo", "the linker GT", "mates alternate", "were joined"):
        assert note in " ".join(output.split())
    expected = {(name, sample): 100 for sample, names in SPECIES.items() for name in names}
    for marker in ("MiFish", "teleo"):
        table = read_result_table(tmp_path / "out" / marker / "posterior/taxa.tsv")
        reads = table.set_index("taxon")[list(TAGS)].astype(int).stack()
        assert reads[reads > 0].to_dict() == expected
        assert "Mates were merged" in (tmp_path / "out" / marker / "report.html").read_text()
