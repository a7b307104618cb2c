import gzip
import re
from collections import Counter

import pytest

from fyke.core.table_reader import read_table
from fyke.demo.simulate import FORWARD, REVERSE, simulate_survey
from fyke.demo.truth import compare_with_truth
from fyke.samplesheet.sheet import read_sample_sheet
from fyke.sequence.alphabet import reverse_complement

AMPLICON = re.compile(f"^.{{2,4}}(.{{8}}){FORWARD}(.*){reverse_complement(REVERSE)}(.{{8}})")


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("demo")
    simulate_survey(directory)
    return directory


def read_sequences(path):
    return gzip.decompress(path.read_bytes()).decode().splitlines()[1::4]


def read_rows(path, *keys):
    return list(zip(*map(read_table(path, keys).get_column, keys), strict=True))


def test_a_seed_gives_the_same_files_and_the_requested_pair_count(tmp_path):
    contents = []
    for number, seed in enumerate([1, 1, 2]):
        simulate_survey(tmp_path / str(number), seed, pairs=101)
        contents.append(
            {file.name: file.read_bytes() for file in (tmp_path / str(number)).iterdir()}
        )
    assert contents[0] == contents[1] != contents[2]
    assert sum(len(read_sequences(file)) for file in tmp_path.glob("0/*_R2.fastq.gz")) == 101


def test_sheet_has_two_libraries_two_regions_replicates_and_blanks(directory):
    sample_sheet = read_sample_sheet(directory / "samples.tsv")
    assert [library.name for library in sample_sheet.libraries] == ["lib1", "lib2"]
    regions = Counter(pcr.control or pcr.region for pcr in sample_sheet.pcrs)
    assert regions == {"Fable River": 18, "Dream Lake": 18, "negative": 4}
    assert len({pcr.sample for pcr in sample_sheet.pcrs}) == 14


def test_reads_match_the_ground_truth_and_have_the_usual_artefacts(directory):
    sample_sheet = read_sample_sheet(directory / "samples.tsv")
    samples = {pcr.name: pcr.sample for pcr in sample_sheet.pcrs}
    species = {
        barcode: name
        for name, barcode in re.findall(
            r";([^;]+)\n(\w+)", (directory / "reference.fasta").read_text()
        )
    }
    counts, artefacts = Counter(), Counter()
    for library in sample_sheet.libraries:
        sample_by_tags = {
            (each.forward_tag, each.reverse_tag): samples[each.pcr] for each in library.tag_pairs
        }
        lefts, rights = map(set, zip(*sample_by_tags, strict=True))
        for mate, file in enumerate(library.files):
            for match in filter(None, map(AMPLICON.match, read_sequences(file))):
                left, right = match[1], reverse_complement(match[3])
                counts[sample_by_tags.get((left, right)), species.get(match[2])] += 1
                artefacts[f"forward on R{mate + 1}"] += 1
                artefacts["dimer"] += not match[2]
                artefacts["jump"] += (
                    left in lefts and right in rights and (left, right) not in sample_by_tags
                )
                artefacts["read-through"] += "AGATCGGAAG" in match.string
    assert len(artefacts) == 5
    assert min(artefacts.values()) > 30
    truth = read_rows(directory / "truth.tsv", "sample", "species", "known_rank", "reads")
    exact_fractions = [
        counts[sample, name] / int(n) for sample, name, rank, n in truth if rank == "species"
    ]
    assert 0.6 < min(exact_fractions) <= max(exact_fractions) < 1


def test_checklist_and_tree_list_species_that_the_reference_lacks(directory):
    reference = (directory / "reference.fasta").read_text()
    listed = {name for (name,) in read_rows(directory / "checklist.tsv", "species")}
    assert len([name for name in listed if name not in reference]) == 3
    tips = re.findall(r"[A-Z]\w+", (directory / "tree.nwk").read_text())
    assert {tip.replace("_", " ") for tip in tips} == listed
    barcodes = reference.splitlines()[1::2]
    assert len(barcodes) - len(set(barcodes)) == 1


def test_comparison_separates_found_missed_and_false_detections(tmp_path):
    (tmp_path / "truth.tsv").write_text(
        "sample,order,family,genus,species,known_rank\n"
        "s,O,F,A,A a,species\ns,O,F,B,B b,species\ns,O,F,C,C c,genus\nt,O,F,C,C c,genus\n"
    )
    (tmp_path / "m").mkdir()
    (tmp_path / "m" / "detections.tsv").write_text(
        "sample,taxon\ns,A a\ns,A a\ns,B\ns,C\ns,unknown\nt,C d\nblank,F\n"
    )
    comparison = compare_with_truth(tmp_path, tmp_path / "truth.tsv", "m")
    assert comparison.found == {("s", "A a"), ("s", "C c")}
    assert comparison.missed == {("s", "B b"), ("t", "C c")}
    assert comparison.false == {("t", "C d"), ("blank", "F")}
    assert comparison.summary.startswith("m found 2 of the 4 ")
