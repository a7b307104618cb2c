"""Resolves the lineage of each record from its own label and an optional taxonomy file."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path

from fyke.core.content import Content
from fyke.core.errors import make_input_error
from fyke.core.ranks import MAIN_RANKS
from fyke.core.table_reader import find_header, parse_table
from fyke.reference.labels import Label, make_label, parse_lineage
from fyke.reference.mitofish import read_mitofish_labels
from fyke.reference.names import (
    ACCESSION,
    ARTIFICIAL,
    ENVIRONMENTAL,
    PLACEHOLDER,
    RANKS,
    infer_ranks_by_position,
    normalise_rank,
)
from fyke.reference.records import (
    ID_KEYS,
    LABEL_KEYS,
    Record,
    get_first_column,
    parse_table_labels,
    read_artifact_content,
)
from fyke.reference.taxid_tree import (
    PARENT_KEYS,
    TAXID_KEYS,
    TaxidTree,
    is_taxdump,
    parse_taxid_table,
    read_taxdump,
)
from fyke.reference.taxonomy import NO_RANK, Lineage, Taxon

type LineageOrReason = Lineage | str  # the string is a `reason` of the rejection table

NO_TAXON = "no taxon is given"


@dataclass(frozen=True)
class TaxonomyLookup:
    """The indexes into one taxonomy file. Those that its format does not support are empty.

    Attributes
    ----------
    ranks
        Every rank that occurs in the file.
    find_by_name, find_by_taxid
        Return the lineages that end in a name, and the lineage of a taxid.
    labels_by_id
        The label of each record id.
    conflicting_ids
        The record ids that the file lists with different labels.
    list_synonyms
        Returns the accepted name of each synonym of a species.
    """

    ranks: set[str]
    find_by_name: Callable[[str], list[Lineage]] = lambda _: []
    find_by_taxid: Callable[[str], Lineage | None] = lambda _: None
    labels_by_id: dict[str, Label] = field(default_factory=dict)
    conflicting_ids: set[str] = field(default_factory=set)
    list_synonyms: Callable[[], dict[str, str]] = dict

    def complete_lineage(self, lineage: Lineage, record_lineage: Lineage) -> Lineage:
        """Add to one of the file's lineages a record's taxa at the main ranks that it lacks."""
        for rank, name in record_lineage:
            if rank in MAIN_RANKS and rank not in self.ranks:
                lineage = _insert_taxon(lineage, (rank, name))
        return lineage

    def get_label(self, record: Record) -> Label:
        label = self.labels_by_id.get(record.id)
        if label is None:
            return record.label
        return label._replace(lineage=self.complete_lineage(label.lineage, record.label.lineage))


def resolve_lineages(records: list[Record], lookup: TaxonomyLookup | None) -> list[LineageOrReason]:
    """Return for each record its lineage, or the reason why it has none."""
    labels = (lookup.get_label(record) if lookup else record.label for record in records)
    # Labels are long tuples, so each is hashed once, and each distinct label is resolved once.
    distinct: dict[Label, int] = {}
    indices = [distinct.setdefault(label, len(distinct)) for label in labels]
    ranked = _infer_missing_ranks(list(distinct))
    certain_lineages = (label.lineage for label in ranked if not label.doubtful_genus)
    genera = {name for lineage in certain_lineages for rank, name in lineage if rank == "genus"}
    results = [_resolve_label(label, lookup, genera) for label in ranked]
    conflicting = lookup.conflicting_ids if lookup else set()
    resolved = [results[index] for index in indices]
    for index, record in enumerate(records):
        if record.id in conflicting:
            resolved[index] = "the taxonomy gives its id several lineages"
        elif resolved[index] == NO_TAXON and ACCESSION.fullmatch(record.id):
            resolved[index] = "an accession needs --taxonomy, such as MitoFish's tables.tar"
    return resolved


def read_lookup(path: Path) -> TaxonomyLookup:
    """Read MitoFish's tables, a taxdump, a table of taxids and parents, or one of lineages."""
    if (rows := read_mitofish_labels(path)) is not None:
        return _index_labels(rows, list({id(label): label for _, label in rows}.values()))
    if is_taxdump(path):
        return _index_taxid_tree(read_taxdump(path))
    content = read_artifact_content(path)
    header = find_header(content, {*LABEL_KEYS, *ID_KEYS, *TAXID_KEYS, *PARENT_KEYS})
    if header is None:
        return _index_labels(_parse_headerless_table(path, content), [])
    table = parse_table(path, content, header)
    if any(key in table for key in PARENT_KEYS):
        return _index_taxid_tree(parse_taxid_table(table))
    labels = _infer_missing_ranks(parse_table_labels(table))
    return _index_labels(list(zip(get_first_column(table, ID_KEYS), labels, strict=True)), labels)


def _index_labels(rows: list[tuple[str, Label]], searchable: list[Label]) -> TaxonomyLookup:
    """Index `rows` by record id, and the `searchable` labels by taxon name and taxid as well."""
    labels_by_id = dict(rows)
    lineages_by_name: dict[str, set[Lineage]] = defaultdict(set)
    for lineage in {label.lineage for label in searchable}:
        for depth, (_, name) in enumerate(lineage, 1):
            lineages_by_name[name].add(lineage[:depth])
    return TaxonomyLookup(
        {rank for label in searchable or labels_by_id.values() for rank, _ in label.lineage},
        lambda name: sorted(lineages_by_name.get(name, ())),
        {label.taxid: label.lineage for label in searchable if label.taxid}.get,
        labels_by_id,
        {record_id for record_id, label in rows if label != labels_by_id[record_id]},
    )


def _parse_headerless_table(path: Path, content: Content) -> list[tuple[str, Label]]:
    """Parse the format of QIIME 1 and mothur: an id, a tab and a lineage on each line."""
    lines = content.splitlines() if isinstance(content, str) else []
    rows = [line.split("\t") for line in lines]
    labels = [(row[0].strip(), parse_lineage(row[1])) for row in rows if ";" in "".join(row[1:2])]
    if not labels:
        remedy = (
            "Provide an NCBI taxdump, a table of taxid, parent, rank and name, "
            "a table of rank columns, or one of Feature ID and Taxon"
        )
        raise make_input_error(path, "the file is not in a supported taxonomy format", remedy)
    return labels


def _index_taxid_tree(tree: TaxidTree) -> TaxonomyLookup:
    ranks = set(map(normalise_rank, {rank for _, rank in tree.nodes.values()}))
    return TaxonomyLookup(
        ranks, tree.find_by_name, tree.find_lineage, list_synonyms=tree.list_synonyms
    )


def _infer_missing_ranks(labels: list[Label]) -> list[Label]:
    """Rank the names of truncated lineages as the other `labels` rank them."""
    if not any(label.unranked_names for label in labels):
        return labels
    known_ranks = {name: rank for label in labels for rank, name in label.lineage}

    def infer_ranks(names: tuple[str, ...]) -> Iterable[Taxon]:
        ranks = infer_ranks_by_position(names)
        anchors = [i for i, name in enumerate(names) if known_ranks.get(name) in MAIN_RANKS]
        if anchors:
            lower_ranks = MAIN_RANKS[MAIN_RANKS.index(known_ranks[names[anchors[-1]]]) :]
            ranks = [*(known_ranks.get(n, NO_RANK) for n in names[: anchors[-1]]), *lower_ranks]
        return zip(ranks + [NO_RANK] * len(names), names, strict=False)

    return [
        make_label(infer_ranks(names), label.taxid) if (names := label.unranked_names) else label
        for label in labels
    ]


def _resolve_label(
    label: Label, lookup: TaxonomyLookup | None, genera: set[str]
) -> LineageOrReason:
    """`genera` are the names that any record shows to be a genus."""
    lineage: LineageOrReason = label.lineage
    if lookup and label.taxid and (listed := lookup.find_by_taxid(label.taxid)):
        lineage = lookup.complete_lineage(listed, label.lineage)
    elif label.doubtful_genus:
        lineage = _resolve_doubtful_genus(label, lookup, genera)
    elif lookup:
        lineage = _resolve_by_name(label.lineage, lookup)
    if isinstance(lineage, str):
        return lineage
    if not lineage and label.taxid and lookup:
        return f"taxid {label.taxid} is not in the taxonomy"
    if not lineage and label.taxid:
        return "a taxid needs --taxonomy"
    if not lineage:
        return "not in the taxonomy" if lookup else NO_TAXON
    rank, name = lineage[-1]
    if ARTIFICIAL.match(name):
        return "an artificial sequence"
    # Its common ancestor with any species that shares its barcode would be near the root.
    if rank == NO_RANK and not {"family", "genus"} & dict(lineage).keys():
        if ENVIRONMENTAL.search(name):
            return "an environmental sequence with no family"
        if PLACEHOLDER.search(name):
            return "an unidentified sequence with no family"
    return lineage


def _resolve_doubtful_genus(
    label: Label, lookup: TaxonomyLookup | None, genera: set[str]
) -> LineageOrReason:
    """Place `Name sp.` in the taxon that the taxonomy or the other records give that name."""
    name, placeholder = label.doubtful_genus, label.lineage[-1]
    matches = lookup.find_by_name(name) if lookup else []
    if name in genera or any(match[-1][0] == "genus" for match in matches):
        ancestors = tuple(taxon for taxon in label.lineage[:-1] if taxon[1] != name)
        lineage = (*ancestors, ("genus", name), placeholder)
        return _resolve_by_name(lineage, lookup) if lookup else lineage
    if len(matches) == 1:
        return (*matches[0], placeholder)
    return f"it has no family, and no other record or taxonomy shows that {name} is a genus"


def _resolve_by_name(lineage: Lineage, lookup: TaxonomyLookup) -> LineageOrReason:
    """Attach `lineage` to the taxonomy at the deepest of its taxa that is found there.

    Of several homonyms, the one whose lineage shares the most names with `lineage` is taken.
    """
    names = {name for _, name in lineage}
    for depth, (rank, name) in reversed(list(enumerate(lineage))):
        matches = [match for match in lookup.find_by_name(name) if match[-1][0] == rank != NO_RANK]
        scores = [len(names.intersection(name for _, name in match)) for match in matches]
        best = [match for match, score in zip(matches, scores, strict=True) if score == max(scores)]
        if len(best) > 1:
            formatted = (";".join(n for r, n in match if r in MAIN_RANKS) for match in best)
            return f"the name {name} is ambiguous: {' or '.join(formatted)}"
        if best and set(best[0]) <= set(lineage[: depth + 1]):
            return lineage
        if best:
            return lookup.complete_lineage(best[0], lineage[:depth]) + lineage[depth + 1 :]
    return lineage


def _insert_taxon(lineage: Lineage, taxon: Taxon) -> Lineage:
    """Insert a taxon of a main rank above the first lower taxon, if `lineage` has one."""
    lower_ranks = RANKS[RANKS.index(taxon[0]) + 1 :]
    index = next((i for i, (rank, _) in enumerate(lineage) if rank in lower_ranks), None)
    if index is None:
        return lineage
    # If the next main rank is skipped, a placeholder such as `incertae sedis` stands for it.
    if lineage[index][0] in MAIN_RANKS[MAIN_RANKS.index(taxon[0]) + 2 :]:
        while index and lineage[index - 1][0] == NO_RANK:
            index -= 1
    return (*lineage[:index], taxon, *lineage[index:])
