"""A taxonomy indexed by taxid: an NCBI taxdump, or a table of taxids and their parents."""

import io
import re
import tarfile
import zipfile
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from fyke.core.content import READ_ERRORS, read_content
from fyke.core.errors import make_input_error
from fyke.core.table_reader import Table
from fyke.reference.labels import parse_taxid
from fyke.reference.names import MAX_LINEAGE_DEPTH, make_taxon_step
from fyke.reference.records import get_first_column
from fyke.reference.taxonomy import Lineage

TAXID_KEYS = ("taxid", "tax_id", "taxon_id", "id")
PARENT_KEYS = ("parent", "parent_tax_id", "parent_taxid", "parent_id")
RANK_KEYS = ("rank", "taxonomic_rank")
NAME_KEYS = ("scientific_name", "name_txt", "name")

DUMP_FILES = ("nodes.dmp", "names.dmp", "merged.dmp")  # the last is optional
DUMP_FIELD = r"([^\t\n]*)\t\|\t?"
NODE_LINE = re.compile("^" + DUMP_FIELD * 3, re.MULTILINE)
NAME_LINE = re.compile(f"^{DUMP_FIELD * 2}[^\t\n]*\t\\|\tscientific name", re.MULTILINE)
SYNONYM_LINE = re.compile(
    f"^{DUMP_FIELD * 2}[^\t\n]*\t\\|\t(?:(?:genbank )?synonym|equivalent name)", re.MULTILINE
)
MERGED_LINE = re.compile("^" + DUMP_FIELD * 2, re.MULTILINE)
# A binomial, optionally with a subgenus and an authority. A strain or a subspecies does not match.
BINOMIAL_SYNONYM = re.compile(
    r"([A-Z][a-z]+) (?:\(\w+\) )?([a-z-]{3,})(?: \(?[A-Z]\D*(?:(?:1[789]|20)\d\d\D*)*)?"
)


@dataclass
class TaxidTree:
    path: Path
    nodes: dict[str, tuple[str, str]]  # taxid -> parent taxid and rank
    names: dict[str, str]  # taxid -> scientific name
    merged: dict[str, str]  # obsolete taxid -> current taxid
    synonyms: list[tuple[str, str]] = field(default_factory=list)  # taxid and another name
    _lineage_cache: dict[str, Lineage | None] = field(default_factory=dict)

    def find_lineage(self, taxid: str, depth: int = 0) -> Lineage | None:
        """Return None if `taxid` or an ancestor is unknown. `depth` counts recursive calls."""
        if taxid not in self.nodes:
            taxid = self.merged.get(taxid, taxid)
        if taxid not in self._lineage_cache:
            if depth > MAX_LINEAGE_DEPTH:
                cause = f"taxid {taxid} is its own ancestor, or has more than {MAX_LINEAGE_DEPTH}"
                raise make_input_error(self.path, cause, "Correct the parents of its ancestors")
            self._lineage_cache[taxid] = self._build_lineage(taxid, depth)
        return self._lineage_cache[taxid]

    @cached_property
    def taxids_by_name(self) -> dict[str, list[str]]:
        """Built on first use, since most references are resolved by taxid alone."""
        taxids = defaultdict(list)
        for taxid, name in self.names.items():
            taxids[name].append(taxid)
        return taxids

    @cached_property
    def taxids_by_synonym(self) -> dict[str, set[str]]:
        """The species of each binomial that is a synonym, and is no taxon's scientific name."""
        taxids, scientific_names = defaultdict(set), set(self.names.values())
        for taxid, synonym in self.synonyms:
            match = BINOMIAL_SYNONYM.fullmatch(synonym)
            is_species = taxid in self.names and self.nodes.get(taxid, ("", ""))[1] == "species"
            if match and is_species and (name := f"{match[1]} {match[2]}") not in scientific_names:
                taxids[name].add(taxid)
        return taxids

    def find_by_name(self, name: str) -> list[Lineage]:
        """Return the lineages of the taxa that have `name`, or else have it as a synonym."""
        taxids = self.taxids_by_name.get(name) or sorted(self.taxids_by_synonym.get(name, ()))
        return list(filter(None, map(self.find_lineage, taxids)))

    def list_synonyms(self) -> dict[str, str]:
        """Map each synonym of exactly one species to its scientific name."""
        items = sorted(self.taxids_by_synonym.items())
        return {name: self.names[min(taxids)] for name, taxids in items if len(taxids) == 1}

    def _build_lineage(self, taxid: str, depth: int) -> Lineage | None:
        if taxid not in self.nodes or taxid not in self.names:
            is_implicit_root = depth > 0 and taxid in ("", "0", "1")
            return () if is_implicit_root else None
        (parent, rank), name = self.nodes[taxid], self.names[taxid]
        if name == "root":
            return ()
        ancestors = () if parent == taxid else self.find_lineage(parent, depth + 1)
        return None if ancestors is None else (*ancestors, make_taxon_step(rank, name))


def parse_taxid_table(table: Table) -> TaxidTree:
    """Parse a table of taxid, parent, rank, name and, optionally, `old_tax_id`."""
    for keys in (TAXID_KEYS, RANK_KEYS, NAME_KEYS):
        if not any(get_first_column(table, keys)):
            cause = f"the column '{keys[0]}' is missing or empty"
            remedy = "Provide each taxon's taxid, parent, rank and name"
            raise make_input_error(table.path, cause, remedy)
    taxids, parents, obsolete_taxids = (
        [parse_taxid(cell) or cell for cell in get_first_column(table, keys)]
        for keys in (TAXID_KEYS, PARENT_KEYS, ("old_tax_id",))
    )
    nodes = zip(parents, get_first_column(table, RANK_KEYS), strict=True)
    names = zip(taxids, get_first_column(table, NAME_KEYS), strict=True)
    return TaxidTree(
        table.path,
        dict(zip(taxids, nodes, strict=True)),
        {taxid: name for taxid, name in names if name},
        {old: new for old, new in zip(obsolete_taxids, taxids, strict=True) if old},
    )


def is_taxdump(path: Path) -> bool:
    return path.is_dir() or path.name.lower().endswith((".tar.gz", ".tgz", ".tar", ".zip", ".dmp"))


def read_taxdump(path: Path) -> TaxidTree:
    """Read a taxdump, given as an archive, its directory, or one `.dmp` file in that directory."""
    if not path.exists():
        raise make_input_error(path, "there is no such file", "Check the path")
    try:
        texts = _read_dump_files(path.parent if path.suffix == ".dmp" else path)
    except (tarfile.TarError, zipfile.BadZipFile, ValueError, *READ_ERRORS) as error:
        cause = f"the taxdump cannot be read ({error})"
        raise make_input_error(path, cause, "Download it again") from None
    for name in DUMP_FILES[:2]:
        if name not in texts:
            remedy = "Provide NCBI's taxdump, as an archive or a directory"
            raise make_input_error(path, f"the taxdump has no {name}", remedy)
    return TaxidTree(
        path,
        {taxid: (parent, rank) for taxid, parent, rank in NODE_LINE.findall(texts["nodes.dmp"])},
        dict(NAME_LINE.findall(texts["names.dmp"])),
        dict(MERGED_LINE.findall(texts.get("merged.dmp", ""))),
        SYNONYM_LINE.findall(texts["names.dmp"]),
    )


def _read_dump_files(path: Path) -> dict[str, str]:
    if path.is_dir():
        files = [path / name for name in DUMP_FILES]
        return {file.name: str(read_content(file)) for file in files if file.is_file()}
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as zip_archive:
            members = [name for name in zip_archive.namelist() if Path(name).name in DUMP_FILES]
            return {Path(name).name: zip_archive.read(name).decode() for name in members}
    with tarfile.open(path) as archive:
        return {
            Path(member.name).name: io.TextIOWrapper(file, encoding="utf-8").read()
            for member in archive
            if Path(member.name).name in DUMP_FILES and (file := archive.extractfile(member))
        }
