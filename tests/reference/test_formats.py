import gzip
import random
import tarfile
import zipfile

import pytest

from fyke.core.errors import DataError
from fyke.reference.labels import parse_header
from fyke.reference.prepare import load_reference
from fyke.samplesheet.design import Primers

SEQUENCE = "".join(random.Random(1).choices("ACGT", k=60))
FULL_LINEAGE = "order:Piscia family:Albidae genus:Alba species:Alba una"
HEADERS = {
    "a Piscia;Albidae;Alba;Alba una": FULL_LINEAGE,
    "a\tPiscia; Albidae; Alba; Alba_una;": FULL_LINEAGE,
    "Piscia;Albidae;Alba;Alba una;": FULL_LINEAGE,
    "AB1.1;Piscia;Albidae;Alba;Alba una": FULL_LINEAGE,
    "AB1;Alba una": "genus:Alba species:Alba una",
    "a tax=o:Piscia,f:Albidae,g:Alba,s:Alba_una;": FULL_LINEAGE,
    "a Piscia;Albidae;Alba;Alba una (Müller & Troschel, 1849)": FULL_LINEAGE,
    "a Piscia;Albidae;Alba;una L.": FULL_LINEAGE,
    "Piscia;Albidae;Alba;Alba_una(NC_001960.1)": FULL_LINEAGE,
    "a Piscia;Albidae;Alba;Alba una type A": f"{FULL_LINEAGE} type A",
    "a Alba;Alba una \xd7 Alba duo": "genus:Alba no rank:Alba una \xd7 Alba duo",
    "GBMIN1-13|Alba una|COI-5P|JX960940": "genus:Alba species:Alba una",
    "a Piscia;Albidae;Alba;Alba (Alba) una": FULL_LINEAGE,
    "a Piscia;Albidae;Alba;Alba una QX-2021": FULL_LINEAGE,
    "a Piscia;Albidae;Alba;Alba una voucher 12": FULL_LINEAGE,
    "a Alba (Bela) una": "genus:Alba species:Alba una",
    "Alba_(Bela)_una": "genus:Alba species:Alba una",
    "Alba_aff_una": "genus:Alba species:Alba aff. una",
    "a Chordata;Mammalia;Alba una": "phylum:Chordata class:Mammalia genus:Alba species:Alba una",
    "a Piscia;Albidae;Alba;AB123456": "order:Piscia family:Albidae genus:Alba",
    "a Albidae sp.": "family:Albidae no rank:Albidae sp.",
    "a Albidae gen. sp.": "family:Albidae no rank:Albidae gen.",
    "a f__Albidae;g__Albidae gen. 2": "family:Albidae genus:Albidae gen. 2",
    "a Albidae;Alba sp.": "family:Albidae genus:Alba no rank:Alba sp.",
    "a g__Alba;s__Alba_sp": "genus:Alba no rank:Alba sp",
    "Alba_una_hap2": "genus:Alba species:Alba una",
    "Alba_una_x_Alba_duo_2": "genus:Alba no rank:Alba una x Alba duo 2",
    "AB1.1 UNVERIFIED: Alba una; mitochondrial": "genus:Alba species:Alba una",
    "a Piscia;Albidae;Alba;una": FULL_LINEAGE,
    "a Piscia;Albidae;Alba una": FULL_LINEAGE,
    "a Piscia;Albidae;Alba;Alba una minor": f"{FULL_LINEAGE} subspecies:Alba una minor",
    "a Piscia;Albidae;Albinae;Alba;Alba una": FULL_LINEAGE.replace(
        "genus", "subfamily:Albinae genus"
    ),
    "a Piscia;NA;Alba;Alba una": "order:Piscia genus:Alba species:Alba una",
    "a Piscia;Albidae;Alba": "order:Piscia family:Albidae genus:Alba",
    "a Piscia;Albidae;NA;NA": "order:Piscia family:Albidae",
    "a Eukaryota;Chordata;Pisces": "domain:Eukaryota phylum:Chordata class:Pisces",
    "a O1;F1;G1;S1": "order:O1 family:F1 genus:G1 species:S1",
    "a Alba;Alba una": "genus:Alba species:Alba una",
    "a Albidae;Alba;Alba sp.": "family:Albidae genus:Alba no rank:Alba sp.",
    "a Albidae;Alba;uncultured Alba": "family:Albidae genus:Alba no rank:uncultured Alba",
    "a Albidae;Alba;Alba aff. una": "family:Albidae genus:Alba species:Alba aff. una",
    "a k__NA;o__Piscia;f__Albidae;g__Alba;s__Alba_una": FULL_LINEAGE,
    "a|b|refs|o__Piscia;f__Albidae;g__Alba;s__una": FULL_LINEAGE,
    "a;tax=o:Piscia,f:Albidae,g:Alba,s:Alba_una;": FULL_LINEAGE,
    "tax=f:Albidae,g:###,s:###;": "family:Albidae",
    "a order_name=Piscia; family_name=Albidae; species_name=Alba una; taxid=5; text": FULL_LINEAGE,
    'a {"species_name":"Alba una","taxid":5} text': "genus:Alba species:Alba una",
    'a {"taxonomic_path":["taxon:1 [root]@no rank","taxon:4 [Alba]@genus"]}': "genus:Alba",
    'a {"taxonomic_path":"1@root@no rank|4@Alba@genus"}': "genus:Alba",
    "Albidae_Alba_una": "family:Albidae genus:Alba species:Alba una",
    "Fish_Alba_una mitochondrion, complete genome": "genus:Alba species:Alba una",
    "gb|AB1|Alba_una": "genus:Alba species:Alba una",
    "AB1.1 Alba una voucher 7 12S gene, partial; mitochondrial": "genus:Alba species:Alba una",
    "AB1.1 Alba una 12S; mitochondrial": "genus:Alba species:Alba una",
    "a.1.<1.>9###root_1;Eukaryota_2;Chordata_3;Pisces_4;Piscia_5;Albidae_6;Alba_7;Alba_una_8": (
        f"domain:Eukaryota phylum:Chordata class:Pisces {FULL_LINEAGE}"
    ),
    "a root_1;superkingdom_Eukaryota_2;clade_Neo_3;order_Piscia_5;family_Albidae_6;genus_Alba_7;"
    "species_Alba_una_8": f"domain:Eukaryota clade:Neo {FULL_LINEAGE}",
}


def format_lineages(reference):
    return [
        " ".join(map(":".join, reference.taxonomy.get_lineage(node))) for node in reference.taxa
    ]


def write_file(path, text):
    path.write_bytes(text.encode())
    return path


def write_fasta(directory, *headers):
    return write_file(
        directory / "r.fasta", "".join(f">{header}\n{SEQUENCE}\n" for header in headers)
    )


@pytest.mark.parametrize(("header", "lineage"), HEADERS.items())
def test_each_header_dialect_gives_its_lineage(tmp_path, header, lineage):
    assert format_lineages(load_reference(write_fasta(tmp_path, header))[0]) == [lineage]


def test_randomly_mutated_headers_raise_no_exception(tmp_path):
    generator, headers = random.Random(2), []
    fragments = [*';,|_:= \t{}[]"@#.\0é', "tax=", "s__", "_1", "Albidae", " sp.", "null", ";;;;"]
    for _ in range(6000):
        characters = list(generator.choice(list(HEADERS)))
        for _ in range(generator.randint(1, 6)):
            index = generator.randint(0, len(characters))
            characters[index : index + generator.choice([0, 1, 8])] = generator.choice(
                ["", *fragments]
            )
        headers.append("".join(characters))
    reference, rejected = load_reference(write_fasta(tmp_path, *headers))
    assert len(reference.ids) + len(rejected) == len(headers)
    assert all(reference.taxonomy.names)
    assert parse_header("a " + '{"a":' * 5000)[1].lineage == ()


def test_a_genus_given_with_and_without_its_family_is_one_genus(tmp_path):
    reference, _ = load_reference(write_fasta(tmp_path, "Fish_Alba_duo", "Albidae_Alba_una"))
    assert reference.taxonomy.names == ["root", "Albidae", "Alba", "Alba duo", "Alba una"]


def test_a_lineage_that_is_truncated_takes_its_ranks_from_the_others(tmp_path):
    reference, _ = load_reference(
        write_fasta(tmp_path, "Pisces;Piscia;", "Pisces;Piscia;Albidae;Alba;")
    )
    assert format_lineages(reference)[0] == "class:Pisces order:Piscia"


def test_a_table_saved_by_a_spreadsheet_equals_the_write_fasta(tmp_path):
    rows = "\ufeffBarcodes\r\nID;Order;Family;Genus;Species;Sequence\r\n"
    rows += f"001;Piscia;Albidae;Alba;una;{SEQUENCE.lower()}\r\n"
    table, _ = load_reference(write_file(tmp_path / "r.csv", rows))
    assert table.ids == ["001"]
    assert table.checksum == load_reference(write_fasta(tmp_path, next(iter(HEADERS))))[0].checksum


NODES = [
    (1, 1, "no rank", "root"),
    (2, 1, "superkingdom", "Eukaryota"),
    (3, 2, "family", "Albidae"),
    (4, 3, "genus", "Alba"),
    (5, 4, "species", "Alba una"),
    (6, 2, "family", "Florideae"),
    (7, 6, "genus", "Alba"),
    (8, 7, "species", "Alba una"),
]
ANIMAL_LINEAGE = "domain:Eukaryota family:Albidae genus:Alba species:Alba una"


@pytest.fixture(params=["directory", "tar.gz", "zip", "table"])
def taxid_tree(request, tmp_path):
    """One taxonomy in each form, in which taxid 50 was merged into 5."""
    dump = tmp_path / "dump"
    dump.mkdir()
    write_file(
        dump / "nodes.dmp", "".join(f"{n}\t|\t{p}\t|\t{r}\t|\t\t|\n" for n, p, r, _ in NODES)
    )
    names = [(n, name, "scientific name") for n, _, _, name in NODES] + [(5, "whitey", "synonym")]
    write_file(dump / "names.dmp", "".join(f"{n}\t|\t{a}\t|\t\t|\t{b}\t|\n" for n, a, b in names))
    write_file(dump / "merged.dmp", "50\t|\t5\t|\n")
    path = tmp_path / f"taxonomy.{request.param}"
    if request.param == "table":
        rows = [",".join(map(str, row)) + (",50" if row[0] == 5 else ",") for row in NODES]
        return write_file(path, "\n".join(["tax_id,parent_tax_id,rank,name_txt,old_tax_id", *rows]))
    if request.param == "tar.gz":
        with tarfile.open(path, "w:gz") as archive:
            archive.add(dump, "taxdump")
    if request.param == "zip":
        with zipfile.ZipFile(path, "w") as archive:
            for file in dump.iterdir():
                archive.write(file, file.name)
    return dump if request.param == "directory" else path


def test_merged_taxids_are_followed_and_deleted_ones_listed(tmp_path, taxid_tree):
    headers = ["a taxid=5;", 'b {"taxid":50}', "c taxid=99;", "d Albidae;Alba;Alba nova"]
    reference, rejected = load_reference(write_fasta(tmp_path, *headers), taxid_tree)
    assert format_lineages(reference) == [
        ANIMAL_LINEAGE,
        ANIMAL_LINEAGE,
        ANIMAL_LINEAGE.replace("una", "nova"),
    ]
    assert [(row.id, row.reason) for row in rejected] == [("c", "taxid 99 is not in the taxonomy")]


def test_homonyms_stay_separate_and_an_ambiguous_name_is_rejected_with_both(tmp_path, taxid_tree):
    path = write_fasta(tmp_path, "a taxid=5", "b taxid=8", "c Alba una")
    path.write_text(path.read_text().replace(SEQUENCE, SEQUENCE[:50], 1))
    reference, rejected = load_reference(path, taxid_tree)
    assert len(set(reference.taxa)) == 2
    assert "Eukaryota;Albidae;Alba;Alba una or Eukaryota;Florideae;" in rejected[0].reason


def test_a_species_that_was_reclassified_between_its_records_is_one_species(tmp_path):
    current, old = "Piscia;Albidae;Alba;Alba una", "Vetera;Belidae;Alba;Alba una"
    reference, _ = load_reference(write_fasta(tmp_path, f"a {old}", f"b {current}", f"c {current}"))
    assert {reference.taxonomy.format_lineage(node) for node in reference.taxa} == {current}


def test_a_family_under_two_orders_is_one_family(tmp_path):
    path = write_fasta(
        tmp_path, *(f"r {order};Albidae;Alba;Alba {order.lower()}" for order in "ABB")
    )
    path.write_text(path.read_text().replace(SEQUENCE, SEQUENCE[:50], 1))
    reference, _ = load_reference(path)
    assert reference.taxonomy.names == ["root", "B", "Albidae", "Alba", "Alba a", "Alba b"]


def test_ncbi_renamed_a_rank_and_the_dump_is_recorded(tmp_path, taxid_tree):
    reference, _ = load_reference(write_fasta(tmp_path, "a taxid=5;"), taxid_tree)
    assert reference.taxonomy.ranks[1] == "domain"
    assert reference.sources == ("r.fasta", taxid_tree.name)


@pytest.mark.parametrize(
    ("header", "table"),
    [
        ("a Alba una", "species,genus,family,order\nAlba una,Alba,Albidae,Piscia\n"),
        ("Fish_Alba_una", "genus,family,order\nAlba,Albidae,Piscia\n"),
        ("a taxid=5", "taxid,species,genus,family,order\n5,Alba una,Alba,Albidae,Piscia\n"),
        ("a taxid=100000", "taxid,lineage\n1e+05,Piscia;Albidae;Alba;Alba una\n"),
        ("a", "Feature ID\tTaxon\na\to__Piscia; f__Albidae; g__Alba; s__una\n"),
        ("a_b_c", "a_b_c\tPiscia;Albidae;Alba;Alba una;\n"),
        ("Alba_una", "id\tlineage\nAlba_una\tPiscia;Albidae;Alba;Alba una\n"),
    ],
)
def test_a_taxonomy_table_gives_the_lineage(tmp_path, header, table):
    reference, _ = load_reference(
        write_fasta(tmp_path, header), write_file(tmp_path / "t.txt", table)
    )
    assert format_lineages(reference) == [FULL_LINEAGE]


GENBANK = f"""\
LOCUS       AB000001                  60 bp    DNA     linear   VRT 01-JAN-2020
DEFINITION  Alba una 12S.
ACCESSION   AB000001
VERSION     AB000001.1
SOURCE      mitochondrion Alba una
  ORGANISM  Alba una
            Eukaryota; Metazoa; Chordata; Craniata; Vertebrata; Euteleostomi;
            Actinopterygii; Teleostei; Albiformes; Albidae; Albinae; Alba.
FEATURES             Location/Qualifiers
     source          1..60
                     /db_xref="taxon:5"
ORIGIN
        1 {SEQUENCE.lower()}
//
"""


@pytest.mark.parametrize(
    ("table", "higher_taxa"),
    [
        ("species,family,order\nAlba una,Albidae,Nova", "class:Pisces order:Nova family:Albidae"),
        ("species,order\nAlba una,Nova", "class:Pisces order:Nova family:Albidae"),
        ("id,species,family\na,Alba una,Novidae", "class:Pisces order:Piscia family:Novidae"),
        ("a\tNova;Novidae;Alba;Alba una", "class:Pisces order:Nova family:Novidae"),
        (
            "species,family,order\nAlba una,Albidae,Incertae sedis\nBus bus,Bidae,Nova",
            "class:Pisces no rank:Incertae sedis family:Albidae",
        ),
        (
            "taxid,parent,rank,name\n2,1,family,Novidae\n3,2,genus,Alba",
            "class:Pisces order:Piscia family:Novidae",
        ),
    ],
)
def test_a_record_keeps_its_own_taxa_at_the_ranks_that_the_taxonomy_lacks(
    tmp_path, table, higher_taxa
):
    records = write_fasta(tmp_path, "a Pisces;Piscia;Albidae;Alba;Alba una")
    reference, _ = load_reference(records, write_file(tmp_path / "taxa", table + "\n"))
    assert format_lineages(reference) == [f"{higher_taxa} genus:Alba species:Alba una"]


def test_an_incertae_sedis_group_given_with_and_without_its_class_is_one_group(tmp_path):
    headers = (
        "a c__Pisces;o__Incertae sedis;f__Albidae;g__Alba",
        "b o__Incertae sedis;f__Bidae;g__Bus",
    )
    reference, _ = load_reference(write_fasta(tmp_path, *headers))
    assert (
        format_lineages(reference)[1]
        == "class:Pisces no rank:Incertae sedis family:Bidae genus:Bus"
    )


def test_genbank_records_load_with_or_without_a_taxonomy(tmp_path, taxid_tree):
    path = write_file(tmp_path / "r.gb", GENBANK)
    reference, _ = load_reference(path)
    assert (reference.ids, reference.sequences) == (["AB000001.1"], [SEQUENCE])
    lineage = reference.taxonomy.format_lineage(reference.taxa[0])
    assert lineage == "Eukaryota;Metazoa;Chordata;Actinopterygii;Albiformes;Albidae;Alba;Alba una"
    reference, _ = load_reference(
        write_file(path, GENBANK.replace("Albidae", "Olimidae")), taxid_tree
    )
    assert reference.taxonomy.format_lineage(reference.taxa[0]) == lineage


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "neither FASTA nor a table"),
        (b"species\nAlba una\n", "neither FASTA nor a table"),
        (b">a\nACGTACGTACGT\n", "no taxon is given"),
        (b">a species=Alba una; place=x;\nACGTACGTACGT\n", "no taxon is given"),
        (b">a taxid=5;\nACGTACGTACGT\n", "a taxid needs --taxonomy"),
        (b">" + b"a" * 100_001 + b"\nACGT\n", "record 1: the header is longer"),
        (gzip.compress(b">a Alba una\nACGT\n" * 99)[:-9], "cannot be read"),
        (GENBANK[:-20].encode(), "truncated"),
        ((GENBANK.partition("FEATURES")[0] + GENBANK).encode(), "truncated"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unusable_file_is_rejected_with_the_cause(tmp_path, content, message):
    (tmp_path / "r").write_bytes(content)
    with pytest.raises(DataError, match=message):
        load_reference(tmp_path / "r")


def test_a_parent_table_without_ranks_is_rejected(tmp_path):
    table = write_file(tmp_path / "t.csv", "taxid,parent,name\n5,1,Alba una\n")
    with pytest.raises(DataError, match="'rank' is missing"):
        load_reference(write_fasta(tmp_path, "a taxid=5"), table)


def test_a_taxon_that_is_its_own_ancestor_is_rejected(tmp_path):
    table = write_file(
        tmp_path / "t.csv", "taxid,parent,rank,name\n5,4,species,Alba una\n4,5,genus,Alba\n"
    )
    with pytest.raises(DataError, match="its own ancestor"):
        load_reference(write_fasta(tmp_path, "a taxid=5"), table)


REAL_REFERENCES = """\
barque/12S.fasta 50 Anguillidae;Anguilla;Anguilla anguilla
bold/BOLD_Public.18-Dec-2023.tsv 100 Animalia;Arthropoda;Insecta;Lepidoptera
bold/baetidae_bold.refdb.csv 30 Ephemeroptera;Baetidae;Baetis;Baetis melanonyx
bold/bcdm_odonata.tsv 36 Odonata;Libellulidae;Trithemis;Trithemis aurora
dada2/MURI_MFU.fasta 50 Chondrichthyes;Lamniformes;Megachasmidae;Megachasma;Megachasma pelagios
dada2/data_baetidae_bold_dada_species.fasta 30 Baetis;Baetis melanonyx
dada2/data_baetidae_bold_dada_taxo.fasta 30 Ephemeroptera;Baetidae;Baetis;Baetis melanonyx
midori2/midori2-seqs.fasta+midori2/midori2-taxa.tsv 3 Paramoeba;Paramoeba pemaquidensis
mitofish/INBO_riaz.db.fa 50 Pungitius;Pungitius pungitius
mitofish/PMiFish_MiFish_DB.fas 50 Rhinochimaera;Rhinochimaera africana
mitofish/mitohelper_hits.tsv 43 Aulopiformes;Alepisauridae;Anotopterus;Anotopterus pharao
obitools1/db_carry_fish.crlf.fasta 50 Helostomatidae;Helostoma;Helostoma temminkii
obitools1/db_teleo1.fasta.gz 2070 Petromyzontidae;Petromyzon;Petromyzon marinus
obitools1/db_teleo1_all_fish.fasta.gz 4545 Acipenseridae;Scaphirhynchus;Scaphirhynchus suttkusi
obitools4/db_v05_r117.fasta+../wolf/taxo_db_v05_r117.csv.gz 50 Hominidae;Homo;Homo sapiens
obitools4/db_v05_r117_taxo.fasta 20 Primates;Hominidae;Homo;Homo sapiens
qiime2/crabs_vertebrate_seq.qza+qiime2/crabs_vertebrate_tax.qza 1366 ;Ctenopharyngodon idella
qiime2/getrecordOUT_L7.fasta+qiime2/getrecordOUT_L7.taxonomy.tsv 43 Anotopterus;Anotopterus pharao
sintax/db_carry_sintax_all.no_ids.fasta 50 Hominidae;Homo;Homo sapiens
sintax/db_teleo_sintax.fasta 50 Helostomatidae;Helostoma;Helostoma temminkii"""


@pytest.mark.parametrize(
    ("files", "record_count", "last_lineage"),
    [row.split(" ", 2) for row in REAL_REFERENCES.split("\n")],
)
def test_real_references_load_without_conversion(data, files, record_count, last_lineage):
    reference, _ = load_reference(*(data / "formats" / name for name in files.split("+")))
    assert len(reference.ids) == int(record_count)
    assert reference.taxonomy.format_lineage(reference.taxa[-1]).endswith(last_lineage)


@pytest.mark.parametrize("header", ["", "Feature ID\tTaxon\n"])
def test_an_id_with_two_lineages_in_the_taxonomy_gets_neither(tmp_path, header):
    rows = ["a\tAlba;Alba una", "a\tAlba;Alba duo", "b\tBus;Bus bus", "b\tBus;Bus bus"]
    table = write_file(tmp_path / "t.tsv", header + "\n".join(rows))
    reference, (rejection,) = load_reference(write_fasta(tmp_path, "a", "b"), table)
    assert reference.ids == ["b"]
    assert rejection.reason == "the taxonomy gives its id several lineages"


@pytest.mark.parametrize("heading", ["scientificName", "taxon"])
def test_the_species_column_is_found_under_other_headings(tmp_path, heading):
    text = f"order,family,{heading},sequence\nPiscia,Albidae,Alba una,{SEQUENCE}\n"
    assert format_lineages(load_reference(write_file(tmp_path / "r.csv", text))[0]) == [
        FULL_LINEAGE
    ]


def test_a_misspelt_rank_column_is_rejected(tmp_path):
    with pytest.raises(DataError, match="looks like species"):
        load_reference(
            write_file(tmp_path / "r.csv", f"genus,speceis,sequence\nAlba,una,{SEQUENCE}\n")
        )


def test_genomes_without_the_amplicon_are_rejected(tmp_path):
    genome = "".join(random.Random(3).choices("ACGT", k=16_000))
    primers = [Primers("GTCGGTAAAACTCGTGCCAGC", "CATAGTGGGGTATCTAATCCCAGTTTG")]
    with pytest.raises(DataError, match="the amplicon was not found in it"):
        load_reference(write_file(tmp_path / "r.fa", f">a Alba una\n{genome}\n"), None, primers)
