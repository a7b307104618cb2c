"""Writes the demo's input files and its ground truth."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from xopen import xopen

from fyke.core.atomic import atomic_path, write_text
from fyke.demo import survey
from fyke.demo.fauna import RANKS, UNREFERENCED, Species, format_newick, simulate_species
from fyke.demo.sequencer import simulate_read_pairs
from fyke.demo.survey import SimulatedPcr
from fyke.sequence.alphabet import reverse_complement

FORWARD, REVERSE = "ACACCGCCCGTCACTCT", "CTTCCGGTACACTTACCATG"  # teleo
DIMER_YIELD = 0.03  # relative to a PCR's barcodes; a blank yields only primer dimers
TAG_JUMP_RATE = 0.005
PAIR_BATCH_SIZE = 20_000
PAST_SURVEYS_PER_REGION = 60

SHEET_COLUMNS = (
    *("sample", "pcr", "r1", "r2", "forward_tag", "reverse_tag"),
    *("forward_primer", "reverse_primer", "control", "site", "region", "latitude", "longitude"),
)

TrueCounts = Counter[tuple[str, Species]]  # read pairs by sample and species


def simulate_survey(directory: Path, seed: int = 1, pairs: int = 40_000) -> None:
    """Simulate a survey of `pairs` read pairs in `directory`. The same seed gives the same files.

    The files are samples.tsv and its FASTQ files, reference.fasta, checklist.tsv, communities.tsv,
    tree.nwk and truth.tsv.
    """
    rng = np.random.default_rng(seed)
    all_species = simulate_species(rng)
    species_by_region = survey.draw_regional_species(rng, all_species)
    _write_reference_data(directory, rng, all_species, species_by_region)
    sites = [
        survey.draw_site(rng, region, regional_species, f"{region[0]}{number + 1}")
        for region, regional_species in species_by_region.items()
        for number in range(survey.SITES_PER_REGION)
    ]
    libraries = {
        name: survey.design_library(rng, sites, number)
        for number, name in enumerate(survey.LIBRARIES)
    }
    truth: TrueCounts = Counter()
    for number, (name, pcrs) in enumerate(libraries.items()):
        truth += _write_reads(directory, rng, name, pcrs, (pairs + number) // len(libraries))
    _write_table(
        directory / "truth.tsv",
        ("sample", *RANKS, "known_rank", "reads"),
        sorted((sample, *s.lineage, s.known_rank, reads) for (sample, s), reads in truth.items()),
    )
    rows = [_make_sheet_row(name, pcr) for name, pcrs in libraries.items() for pcr in pcrs]
    _write_table(directory / "samples.tsv", SHEET_COLUMNS, rows)


def _write_reference_data(
    directory: Path,
    rng: np.random.Generator,
    all_species: list[Species],
    species_by_region: dict[str, list[Species]],
) -> None:
    """Write the reference, tree, checklist and past surveys, which are of other sites."""
    records = [
        f">ref{number} {';'.join(species.lineage)}\n{species.barcode}\n"
        for number, species in enumerate(all_species, 1)
        if species.name not in UNREFERENCED
    ]
    write_text(directory / "reference.fasta", "".join(records))
    write_text(directory / "tree.nwk", format_newick(all_species))
    checklist = [
        (region, *each.lineage)
        for region, regional_species in species_by_region.items()
        for each in regional_species
    ]
    _write_table(directory / "checklist.tsv", ("region", *RANKS), checklist)
    past_sites = [
        survey.draw_site(rng, region, regional_species, f"{region} {number + 1}")
        for region, regional_species in species_by_region.items()
        for number in range(PAST_SURVEYS_PER_REGION)
    ]
    occurrences = [(site.name, species.name) for site in past_sites for species in site.abundances]
    _write_table(directory / "communities.tsv", ("site", "species"), occurrences)


def _write_reads(
    directory: Path,
    rng: np.random.Generator,
    library: str,
    pcrs: list[SimulatedPcr],
    pair_count: int,
) -> TrueCounts:
    products = [(pcr, *product) for pcr in pcrs for product in _draw_yields(rng, pcr)]
    yields = np.array([amount for _, _, amount in products])
    truth: TrueCounts = Counter()
    r1, r2 = (directory / name for name in _get_fastq_names(library))
    with (
        atomic_path(r1) as r1_temporary,
        atomic_path(r2) as r2_temporary,
        xopen(r1_temporary, "wb", threads=0) as first,
        xopen(r2_temporary, "wb", threads=0) as second,
    ):
        for start in range(0, pair_count, PAIR_BATCH_SIZE):
            size = min(PAIR_BATCH_SIZE, pair_count - start)
            drawn = rng.choice(len(products), size, p=yields / yields.sum())
            molecules = [products[index][:2] for index in drawn]
            truth.update((pcr.sample, species) for pcr, species in molecules if species)
            amplicons = _make_tagged_amplicons(rng, molecules)
            texts = simulate_read_pairs(rng, amplicons, f"{library}:{start}")
            first.write(texts[0])
            second.write(texts[1])
    return truth


def _draw_yields(rng: np.random.Generator, pcr: SimulatedPcr) -> list[tuple[Species | None, float]]:
    """Return a PCR's relative yield of each species, and of primer dimers under None."""
    abundances = pcr.site.abundances if pcr.site else {}
    depth = rng.lognormal(0, 0.2)
    yields = [
        (species, depth * rng.lognormal(0, 0.3) * abundance / sum(abundances.values()))
        for species, abundance in abundances.items()
    ]
    return [*yields, (None, DIMER_YIELD)]


def _make_tagged_amplicons(
    rng: np.random.Generator, molecules: list[tuple[SimulatedPcr, Species | None]]
) -> list[str]:
    tags = [list(pcr.tags) for pcr, _ in molecules]
    for index in np.flatnonzero(rng.random(len(tags)) < TAG_JUMP_RATE):
        end, donor = rng.integers(2), rng.integers(len(tags))
        tags[index][end] = molecules[donor][0].tags[end]
    return [
        left + FORWARD + (species.barcode if species else "") + reverse_complement(right + REVERSE)
        for (left, right), (_, species) in zip(tags, molecules, strict=True)
    ]


def _get_fastq_names(library: str) -> list[str]:
    return [f"{library}_R{mate}.fastq.gz" for mate in "12"]


def _make_sheet_row(library: str, pcr: SimulatedPcr) -> tuple[object, ...]:
    start = (pcr.sample, pcr.name, *_get_fastq_names(library), *pcr.tags, FORWARD, REVERSE)
    if site := pcr.site:
        return (*start, "", site.name, site.region, site.latitude, site.longitude)
    return (*start, "negative", "", "", "", "")


def _write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    write_text(path, "".join("\t".join(map(str, row)) + "\n" for row in [header, *rows]))
