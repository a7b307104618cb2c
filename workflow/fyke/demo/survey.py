"""The sampling design of the demo: regions, sites, PCR replicates and tags."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from fyke.demo.fauna import SHARED_BARCODE_SPECIES, Species, draw_random_sequence

REGIONS = {"Fable River": (4.6, -53.4), "Dream Lake": (3.9, -52.6)}
LIBRARIES = ("lib1", "lib2")  # each holds one water sample of every site
SITES_PER_REGION, SPECIES_PER_SITE, REPLICATE_COUNT, BLANK_REPLICATE_COUNT = 3, 10, 3, 2
# Most tag pairs stay unused, and so reveal tag jumps.
TAGS_PER_PRIMER, TAG_LENGTH, MIN_TAG_DISTANCE = 7, 8, 4


@dataclass(frozen=True)
class Site:
    name: str
    region: str
    latitude: float
    longitude: float
    abundances: dict[Species, float]


@dataclass(frozen=True)
class SimulatedPcr:
    """One PCR. A blank has no site."""

    name: str
    sample: str
    site: Site | None
    tags: tuple[str, str]


def draw_regional_species(
    rng: np.random.Generator, all_species: list[Species]
) -> dict[str, list[Species]]:
    """Put a third of the species in both regions, and those with a shared barcode in one each."""
    shuffled = [all_species[index] for index in rng.permutation(len(all_species))]
    shuffled = [species for species in shuffled if species.name not in SHARED_BARCODE_SPECIES]
    third = len(shuffled) // 3
    subsets = shuffled[third:], shuffled[:-third]
    return {
        region: [species for species in all_species if species in subset or species.name == name]
        for region, name, subset in zip(REGIONS, SHARED_BARCODE_SPECIES, subsets, strict=True)
    }


def draw_site(
    rng: np.random.Generator, region: str, regional_species: list[Species], name: str
) -> Site:
    # Species that cannot be assigned are made frequent, so that the demo shows how they appear.
    weights = np.where([species.known_rank == "genus" for species in regional_species], 4.0, 1.0)
    probabilities = weights / weights.sum()
    present = sorted(rng.choice(len(weights), SPECIES_PER_SITE, replace=False, p=probabilities))
    latitude, longitude = np.round(REGIONS[region] + rng.uniform(-0.2, 0.2, 2), 4).tolist()
    abundances = {regional_species[index]: 0.4 + rng.lognormal(0, 0.8) for index in present}
    return Site(name, region, latitude, longitude, abundances)


def design_library(rng: np.random.Generator, sites: list[Site], number: int) -> list[SimulatedPcr]:
    samples: list[tuple[str, Site | None, int]] = [
        (f"{site.name}{'ab'[number]}", site, REPLICATE_COUNT) for site in sites
    ]
    samples.append((f"blank{number + 1}", None, BLANK_REPLICATE_COUNT))
    pairs = list(product(_draw_tags(rng), _draw_tags(rng)))
    unused_pairs = iter(rng.permutation(len(pairs)))
    return [
        SimulatedPcr(f"{sample}_{replicate + 1}", sample, site, pairs[next(unused_pairs)])
        for sample, site, replicates in samples
        for replicate in range(replicates)
    ]


def _draw_tags(rng: np.random.Generator) -> list[str]:
    tags: list[str] = []
    while len(tags) < TAGS_PER_PRIMER:
        tag = draw_random_sequence(rng, TAG_LENGTH)
        if all(sum(map(str.__ne__, tag, other, strict=True)) >= MIN_TAG_DISTANCE for other in tags):
            tags.append(tag)
    return tags
