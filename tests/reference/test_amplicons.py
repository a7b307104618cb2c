import random

import pytest

from fyke.reference.barcodes import Reference
from fyke.reference.prepare import load_reference
from fyke.reference.settings import ReferenceSettings
from fyke.reference.stage import prepare_reference
from fyke.samplesheet.design import Primers
from fyke.sequence.alphabet import reverse_complement

MIFISH = Primers("GTCGGTAAAACTCGTGCCAGC", "CATAGTGGGGTATCTAATCCCAGTTTG")
TELEO = Primers("ACACCGCCCGTCACTCT", "CTTCCGGTACACTTACCATG")
FORWARD_SITE, REVERSE_SITE = MIFISH.forward, reverse_complement(MIFISH.reverse)


def make_dna(length, seed):
    return "".join(random.Random(seed).choices("ACGT", k=length))


def mutate(sequence, seed, rate=0.08):
    generator = random.Random(seed)
    return "".join(generator.choice("ACGT") if generator.random() < rate else b for b in sequence)


ANCESTOR = make_dna(170, 0)
BARCODE = mutate(ANCESTOR, 1)
FULL_RECORD = make_dna(50, 2) + FORWARD_SITE + ANCESTOR + REVERSE_SITE + make_dna(50, 3)


def write_fasta(directory, records):
    path = directory / "reference.fasta"
    path.write_text("".join(f">r{n} Alba;Alba no{n}\n{text}\n" for n, text in enumerate(records)))
    return path


def load_barcodes(directory, records, primers=(MIFISH,)):
    return load_reference(write_fasta(directory, records), primers=primers)[0].sequences


RECORDS = {
    "trimmed": BARCODE,
    "with primers": FORWARD_SITE + BARCODE + REVERSE_SITE,
    "gapped": "--" + "-".join(FORWARD_SITE + BARCODE + REVERSE_SITE).lower() + "..",
    "RNA": (FORWARD_SITE + BARCODE + REVERSE_SITE).replace("T", "U"),
    "no forward site": BARCODE + REVERSE_SITE + make_dna(400, 4),
    "three bases of the forward site": "T"
    + FORWARD_SITE[-2:]
    + BARCODE
    + REVERSE_SITE
    + make_dna(400, 4),
    "no reverse site": make_dna(400, 4) + FORWARD_SITE + BARCODE,
    "remnants of both primers": FORWARD_SITE[-6:] + BARCODE + REVERSE_SITE[:9],
    "diverged sites": make_dna(99, 4)
    + mutate(FORWARD_SITE, 5, 0.4)[:-3]
    + FORWARD_SITE[-3:]
    + BARCODE
    + REVERSE_SITE,
    "a second, better site downstream": FORWARD_SITE
    + BARCODE
    + "T"
    + REVERSE_SITE[1:]
    + make_dna(900, 5)
    + REVERSE_SITE,
    "mitogenome": make_dna(9000, 6) + FORWARD_SITE + BARCODE + REVERSE_SITE + make_dna(7000, 7),
    "circle linearised inside the amplicon": BARCODE[80:]
    + REVERSE_SITE
    + make_dna(16_000, 8)
    + FORWARD_SITE
    + BARCODE[:80],
}


@pytest.mark.parametrize("record", RECORDS.values(), ids=RECORDS)
def test_in_silico_pcr_loses_no_good_record_on_either_strand(tmp_path, record):
    reversed_record = reverse_complement(record.upper().replace("U", "T"))
    templates = [make_dna(9, seed) + FULL_RECORD for seed in range(3)]
    assert load_barcodes(tmp_path, [*templates, record, reversed_record])[3:] == [BARCODE, BARCODE]


def test_records_that_end_where_a_primer_begins_are_cut_at_the_other(tmp_path):
    inserts = [mutate(ANCESTOR, seed) for seed in range(5)]
    assert (
        load_barcodes(tmp_path, [make_dna(300, 9) + FORWARD_SITE + insert for insert in inserts])
        == inserts
    )


def test_a_chance_primer_site_in_one_record_does_not_cut_the_others(tmp_path):
    inserts = [mutate(ANCESTOR, seed) for seed in range(8)]
    inserts[0] = inserts[0][:100] + REVERSE_SITE + inserts[0][127:]
    records = [make_dna(50, 9) + FORWARD_SITE + insert for insert in inserts]
    assert load_barcodes(tmp_path, records) == inserts


def test_records_with_a_divergent_primer_site_support_the_few_that_match_it(tmp_path):
    site = "".join("ACGT"["TACG".index(b)] if i % 4 == 2 else b for i, b in enumerate(REVERSE_SITE))
    inserts = [mutate(ANCESTOR, seed, 0.03) for seed in range(1, 6)]
    records = [FORWARD_SITE + insert + site + make_dna(50, 3) for insert in inserts]
    assert load_barcodes(tmp_path, [FULL_RECORD, *records]) == [ANCESTOR, *inserts]


@pytest.mark.parametrize("primers", [(), (MIFISH,)])
@pytest.mark.parametrize("reversed_count", [1, 4, 9])
def test_reversed_records_of_a_trimmed_reference_follow_the_majority(
    tmp_path, primers, reversed_count
):
    inserts = [mutate(ANCESTOR, seed) for seed in range(1, 21)]
    records = [*map(reverse_complement, inserts[:reversed_count]), *inserts[reversed_count:]]
    assert load_barcodes(tmp_path, records, primers) == inserts


def test_unusable_records_are_listed_with_the_reason_and_the_species_lost(tmp_path):
    path = write_fasta(
        tmp_path,
        [FULL_RECORD, make_dna(600, 9), BARCODE[60:] + REVERSE_SITE, "", "N" * 170, "MKVLE*"],
    )
    with path.open("a") as file:
        file.write(f">again Alba;Alba no0\n\n>mud Eukaryota;uncultured eukaryote\n{ANCESTOR}\n")
    prepared, rejected = tmp_path / "prepared", tmp_path / "rejected.tsv"
    prepare_reference(path, None, (MIFISH,), ReferenceSettings(), prepared, rejected)
    assert Reference.load(prepared).sequences == [ANCESTOR]
    assert rejected.read_text().splitlines() == [
        "id\tname\treason\tspecies_lost",
        "r1\tAlba no1\tthe amplicon was not found in it\ttrue",
        "r2\tAlba no2\tit covers only 65% of the amplicon\ttrue",
        "r3\tAlba no3\tit has no sequence\ttrue",
        "r4\tAlba no4\t100% of its letters are ambiguous\ttrue",
        "r5\tAlba no5\tit holds characters that are no DNA: *EL\ttrue",
        "again\tAlba no0\tit has no sequence\tfalse",
        "mud\tuncultured eukaryote\tan environmental sequence with no family\tfalse",
    ]


def test_the_barcode_of_any_fragment_is_a_substring_of_it(tmp_path):
    generator, fragments = random.Random(3), []
    for seed in range(300):
        start, end = sorted(generator.sample(range(len(FULL_RECORD) + 1), 2))
        fragments.append(mutate(FULL_RECORD, seed, generator.random() / 2)[start:end])
    reference, _ = load_reference(
        write_fasta(tmp_path, [FULL_RECORD, *fragments]), primers=[MIFISH]
    )
    assert len(reference.ids) > 100
    for name, barcode in zip(reference.ids[1:], reference.sequences[1:], strict=True):
        assert barcode in fragments[int(name[1:]) - 1]


@pytest.mark.parametrize(("marker", "primers"), [("teleo", TELEO), ("mifish", MIFISH)])
def test_real_trimmed_barcodes_are_unchanged_beside_a_few_with_primers(
    data, tmp_path, marker, primers
):
    trimmed = sorted(set(load_reference(data / "fish-12s" / f"{marker}.tsv.gz")[0].sequences))
    flanked = [
        primers.forward + text + reverse_complement(primers.reverse) for text in trimmed[::900]
    ]
    kept = load_barcodes(tmp_path, [*trimmed, *flanked], [primers])
    assert len(set(trimmed) - set(kept)) <= len(trimmed) / 1000
