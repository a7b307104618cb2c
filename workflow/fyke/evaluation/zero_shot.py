"""The zero-shot experiment of Stalder et al., which holds out sites and whole species."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import override

import numpy as np
import pandas as pd

from fyke.classifiers.auxiliary import (
    GROUP_RANKS,
    AuxiliaryData,
    SpeciesEmbedding,
    get_rank_groups,
    normalise_species_name,
)
from fyke.core.errors import DataError
from fyke.core.table_reader import read_table
from fyke.evaluation.datasets import Dataset, RankMapping, get_lineages, get_species_ids
from fyke.reference.barcodes import Reference
from fyke.reference.splits import draw_holdout, select_records
from fyke.reference.taxonomy import Taxonomy
from fyke.sequence.noise import Noise

ZERO_SHOT_RANKS = ("species", *GROUP_RANKS)
HOLDOUT_FRACTION = 0.2  # of the species, and of the sites
MIN_SPECIES = 5
MAX_QUERIES_WITHOUT_SITES = 5000
MAX_EMBEDDED_SPECIES = 2500
TSNE_PERPLEXITY = 30


class ZeroShotDataset(Dataset):
    """A dataset for a model whose taxonomy also has species from the tree or the communities."""

    @override
    def map_ranks(self, model_taxonomy: Taxonomy) -> dict[str, RankMapping]:
        nodes = np.arange(len(model_taxonomy), dtype=np.int32)
        true_nodes = self._find_true_nodes(model_taxonomy)
        ancestors_by_rank = zip(self.ranks, [nodes, *get_rank_groups(model_taxonomy)], strict=True)
        return {
            rank: RankMapping(get_lineages(model_taxonomy, ancestors[true_nodes]), ancestors)
            for rank, ancestors in ancestors_by_rank
        }

    def _find_true_nodes(self, model_taxonomy: Taxonomy) -> list[int]:
        """Return each query's species in `model_taxonomy`, or else its nearest ancestor there.

        Without a tree the model may lack a held-out species, and still have its genus or family.
        """
        nodes = range(len(model_taxonomy))
        node_by_name = {
            normalise_species_name(model_taxonomy.names[node]): node
            for node in nodes
            if model_taxonomy.ranks[node] == "species"
        }
        node_by_lineage = {model_taxonomy.format_lineage(node): node for node in reversed(nodes)}
        taxonomy, true_nodes = self.queries.taxonomy, []
        for species in self.queries.taxa.tolist():
            name = normalise_species_name(taxonomy.names[species])
            lineage = taxonomy.format_lineage(species)
            while lineage not in node_by_lineage:
                lineage = lineage.rpartition(";")[0]
            true_nodes.append(node_by_name.get(name, node_by_lineage[lineage]))
        return true_nodes


def make_zero_shot_dataset(
    reference: Reference, data: AuxiliaryData, site_codes: dict[str, str], seed: int
) -> ZeroShotDataset:
    """Hold out the barcodes of HOLDOUT_FRACTION of the species, and that fraction of the sites.

    The species are drawn from those in the reference, the tree and the communities alike. Each
    held-out site is one sample, with a random record of each of its species that has one. Without
    communities, the queries are one record per species, in a single sample.

    Parameters
    ----------
    site_codes
        The location of each survey (a site of the communities) that has one. Surveys of one
        location are held out together.
    """
    rng, species_ids = np.random.default_rng(seed), get_species_ids(reference).tolist()
    species_names = {
        node: normalise_species_name(reference.taxonomy.names[node]) for node in species_ids
    }
    records_by_name: dict[str, list[int]] = defaultdict(list)
    for record in sorted(range(len(species_ids)), key=reference.sequences.__getitem__):
        if name := species_names[species_ids[record]]:
            records_by_name[name].append(record)

    surveyed = {name: normalise_species_name(name) for name in data.get_surveyed_names()}
    name_sets = {*map(normalise_species_name, data.tip_names.values())}, {*surveyed.values()}
    eligible = sorted(set(records_by_name).intersection(*filter(None, name_sets)))
    if len(eligible) < MIN_SPECIES:
        raise DataError(
            f"Only {len(eligible)} species of the reference are also in the tree and communities, "
            f"and an evaluation needs {MIN_SPECIES}. Check the spelling of the names."
        )
    unseen = set(draw_holdout(eligible, HOLDOUT_FRACTION, rng))
    locations = {site: site_codes.get(site, site) for site in data.communities}
    held_out_locations = set(draw_holdout(sorted(set(locations.values())), HOLDOUT_FRACTION, rng))
    training_sites, occurrences = {}, []
    for sample, (site, names) in enumerate(data.communities.items()):
        if locations[site] in held_out_locations:
            barcoded = {surveyed[name] for name in names} & records_by_name.keys()
            occurrences += [(sample, name) for name in sorted(barcoded)]
        else:
            training_sites[site] = names
    if not data.communities:
        shuffled = draw_holdout(eligible, 1, rng)
        occurrences = [(0, name) for name in shuffled[:MAX_QUERIES_WITHOUT_SITES]]
    if not occurrences:
        raise DataError("No species of the held-out sites has a barcode. Give more communities.")

    samples, query_names = zip(*occurrences, strict=True)
    candidates = (records_by_name[name] for name in query_names)
    query_records = [records[rng.integers(len(records))] for records in candidates]
    queries = select_records(reference, query_records)
    # Several nodes can share a normalised name, and count as one species.
    node_by_name = {name: node for node, name in species_names.items()}
    query_taxa = np.array([node_by_name[name] for name in query_names], np.int32)
    training_records = [
        record for record, node in enumerate(species_ids) if species_names[node] not in unseen
    ]
    return ZeroShotDataset(
        select_records(reference, training_records),
        replace(queries, taxa=query_taxa),
        [Noise()],
        rng,
        ZERO_SHOT_RANKS,
        np.array(samples),
        replace(data, communities=training_sites),
    )


def read_site_codes(communities: Path | None) -> dict[str, str]:
    """Return the optional column `site_code` of a table of communities, by `site`."""
    if communities is None:
        return {}
    table = read_table(communities, required=["site", "species"], optional=["site_code"])
    rows = zip(table.get_column("site"), table.get_column("site_code"), strict=True)
    return {site: code for site, code in rows if code}


def project_embedding(embedding: SpeciesEmbedding, seed: int) -> pd.DataFrame:
    """Return the t-SNE coordinates `x` and `y` of up to MAX_EMBEDDED_SPECIES random species."""
    # Imported here because trials do not need scikit-learn.
    from sklearn.manifold import TSNE

    shuffled = np.random.default_rng(seed).permutation(len(embedding.species))
    rows = np.sort(shuffled[:MAX_EMBEDDED_SPECIES])
    tsne = TSNE(perplexity=min(TSNE_PERPLEXITY, len(rows) / 4), max_iter=500, random_state=seed)
    x, y = tsne.fit_transform(embedding.vectors[rows]).T
    labels = {"species": embedding.species, "order": embedding.orders}
    table = pd.DataFrame(labels | {"barcoded": embedding.is_barcoded}).iloc[rows]
    return table.assign(x=x, y=y)
