"""Reads the Parquet tables in which MitoFish gives the lineage of each accession."""

import io
import tarfile
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fyke.core.content import READ_ERRORS
from fyke.core.errors import make_input_error
from fyke.reference.labels import Label, make_label
from fyke.reference.names import RANKS, normalise_rank

TABLE_COLUMNS = {
    "seq_taxonid.parquet": ["accession", "taxon_id"],
    "taxonid_speciesid.parquet": ["taxon_id", "species_id"],
    "speciesid_lineageid.parquet": ["species_id", "lineage_id"],
    "taxonid_name.parquet": ["lineage_id", "lineage_rank", "lineage_name"],
}
REMEDY = "Provide MitoFish's tables.tar, or the directory into which it was extracted"


def read_mitofish_labels(path: Path) -> list[tuple[str, Label]] | None:
    """Return each accession with its label, or None if `path` has none of MitoFish's tables.

    Parameters
    ----------
    path
        A tar archive, a directory, or one Parquet file in that directory.
    """
    try:
        files = _read_table_files(path.parent if path.suffix == ".parquet" else path)
    except (tarfile.TarError, *READ_ERRORS) as error:
        cause = f"the archive cannot be read ({error})"
        raise make_input_error(path, cause, "Download it again") from None
    if not files:
        return None
    accessions, species, ancestors, names = (
        _parse_rows(path, name, files) for name in TABLE_COLUMNS
    )
    taxa = {taxon_id: (normalise_rank(rank or ""), name or "") for taxon_id, rank, name in names}
    taxa_by_species = defaultdict(set)
    for species_id, taxon_id in ancestors:
        if taxon_id in taxa and taxa[taxon_id][0] in RANKS:
            taxa_by_species[species_id].add(taxa[taxon_id])
    species_labels = {
        species_id: make_label(sorted(lineage, key=lambda taxon: (RANKS.index(taxon[0]), taxon)))
        for species_id, lineage in taxa_by_species.items()
    }
    labels = {taxon_id: species_labels.get(species_id) for taxon_id, species_id in species}
    return [(name, label) for name, taxon_id in accessions if (label := labels.get(taxon_id))]


def _read_table_files(path: Path) -> dict[str, bytes]:
    if path.is_dir():
        return {
            name: (path / name).read_bytes() for name in TABLE_COLUMNS if (path / name).exists()
        }
    if not path.is_file() or not path.name.lower().endswith((".tar", ".tar.gz", ".tgz")):
        return {}
    files = {}
    with tarfile.open(path) as archive:
        for member in archive:
            name = Path(member.name).name
            if name.endswith(".dmp"):  # a taxdump, which is not worth inflating twice
                break
            if name in TABLE_COLUMNS and (file := archive.extractfile(member)):
                files[name] = file.read()
    return files


def _parse_rows(path: Path, name: str, files: dict[str, bytes]) -> Iterator[tuple[Any, ...]]:
    """Return the rows of the table `name`, with each value as a string or None."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    if name not in files:
        raise make_input_error(path, f"MitoFish's table {name} is missing", REMEDY)
    try:
        table = pq.ParquetFile(io.BytesIO(files[name])).read()
        columns = [table[key].cast(pa.string()).to_pylist() for key in TABLE_COLUMNS[name]]
    except (pa.ArrowException, OSError, KeyError) as error:
        raise make_input_error(path, f"{name} cannot be read ({error})", REMEDY) from None
    return zip(*columns, strict=True)
