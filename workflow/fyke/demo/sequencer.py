"""Simulates the read pairs that a two-colour Illumina instrument gives for amplicons."""

import numpy as np
from numpy.typing import NDArray

from fyke.demo.fauna import draw_random_sequence
from fyke.sequence.alphabet import reverse_complement

AsciiBases = NDArray[np.uint8]

CYCLE_COUNT = 150
PCR_ERROR_RATE = 3e-4  # per base; such an error is in both mates
SPACER_LENGTHS = (2, 3, 4)
ADAPTERS = ("AGATCGGAAGAGCACACGTCTGAACTCCAGTCAC", "AGATCGGAAGAGCGTCGTGTAGGGAAAGAGTGT")
QUALITIES = np.array([37, 25, 11], np.uint8)
LOW_QUALITY_FRACTIONS = (0.02, 0.08)  # below the top quality, in the first and the last cycle


def simulate_read_pairs(rng: np.random.Generator, amplicons: list[str], prefix: str) -> list[bytes]:
    """Return the FASTQ text of R1 and R2. Each amplicon runs from tag to tag."""
    spacers = [draw_random_sequence(rng, length) for length in SPACER_LENGTHS * 20]
    left_spacers, right_spacers = rng.integers(len(spacers), size=(2, len(amplicons))).tolist()
    mutated = _add_pcr_errors(rng, amplicons)
    molecules = [
        spacers[left] + amplicon + spacers[right]
        for left, amplicon, right in zip(left_spacers, mutated, right_spacers, strict=True)
    ]
    strands = [(molecule, reverse_complement(molecule)) for molecule in molecules]
    are_reversed = rng.integers(2, size=len(strands)).tolist()
    texts = []
    for mate, adapter in enumerate(ADAPTERS):
        # Cycles beyond the adapter give no signal, which is called as G.
        templates = [
            (strand_pair[mate ^ is_reversed] + adapter)[:CYCLE_COUNT].ljust(CYCLE_COUNT, "G")
            for strand_pair, is_reversed in zip(strands, are_reversed, strict=True)
        ]
        texts.append(_call_bases(rng, templates, prefix, mate + 1))
    return texts


def _add_pcr_errors(rng: np.random.Generator, amplicons: list[str]) -> list[str]:
    bases = _encode_ascii("\n".join(amplicons))
    positions = rng.integers(len(bases), size=rng.binomial(len(bases), PCR_ERROR_RATE))
    _substitute_bases(rng, bases, positions[bases[positions] != ord("\n")])
    return bases.tobytes().decode().split("\n")


def _call_bases(rng: np.random.Generator, templates: list[str], prefix: str, mate: int) -> bytes:
    bases = _encode_ascii("".join(templates))
    low_fractions = np.linspace(*LOW_QUALITY_FRACTIONS, CYCLE_COUNT)
    draws = rng.random((len(templates), CYCLE_COUNT), np.float32)
    bins = ((draws < low_fractions).astype(np.uint8) + (draws < low_fractions / 4)).ravel()
    error_rates = (10 ** (QUALITIES / -10)).astype(np.float32)
    is_error = rng.random(len(bins), np.float32) < error_rates[bins]
    _substitute_bases(rng, bases, np.flatnonzero(is_error))
    text, scores = bases.tobytes().decode(), (QUALITIES[bins] + 33).tobytes().decode()
    return "".join(
        f"@{prefix}:{index // CYCLE_COUNT} {mate}:N:0:1\n{text[index : index + CYCLE_COUNT]}\n"
        f"+\n{scores[index : index + CYCLE_COUNT]}\n"
        for index in range(0, len(text), CYCLE_COUNT)
    ).encode()


def _encode_ascii(text: str) -> AsciiBases:
    return np.frombuffer(bytearray(text.encode()), np.uint8)


def _substitute_bases(
    rng: np.random.Generator, bases: AsciiBases, positions: NDArray[np.int64]
) -> None:
    alphabet = _encode_ascii("ACGT")
    shifted = np.searchsorted(alphabet, bases[positions]) + rng.integers(1, 4, len(positions))
    bases[positions] = alphabet[shifted % 4]
