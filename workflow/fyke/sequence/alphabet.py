"""The IUPAC nucleotide alphabet. A base code is a set of bases, with one bit for A, C, G and T."""

import hashlib

IUPAC_SYMBOLS = "-ACMGRSVTWYHKDBN"  # the index of a symbol is its base code
A, C, G, T, N = 1, 2, 4, 8, 15
MAX_PRIMER_LENGTH = 63

_COMPLEMENTS = str.maketrans(IUPAC_SYMBOLS, "-TGKCYSBAWRDMHVN")
_CODES = bytes(max(IUPAC_SYMBOLS.find(chr(byte)), 0) for byte in range(256))
_NORMALISATION = str.maketrans("UI", "TN", "-.~ \t\r\n\xa0")


def normalise_sequence(text: str) -> str:
    """Convert to upper case without gaps or spaces, with T for uracil and N for inosine."""
    return text.upper().translate(_NORMALISATION)


def find_invalid_characters(sequence: str) -> str:
    """Return the distinct characters of a normalised sequence that are not IUPAC symbols."""
    return "".join(sorted(set(sequence).difference(IUPAC_SYMBOLS)))


def reverse_complement(sequence: str) -> str:
    return sequence.translate(_COMPLEMENTS)[::-1]


def encode_sequence(sequence: str) -> bytes:
    """Return the base code of each symbol of a normalised sequence."""
    return sequence.encode().translate(_CODES)


def compute_sequence_id(sequence: str) -> str:
    """Return the MD5 of a normalised sequence, which is also its id in QIIME 2 and at GBIF."""
    return hashlib.md5(sequence.encode(), usedforsecurity=False).hexdigest()
