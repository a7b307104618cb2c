"""The categories of read tracking. Each read has exactly one fate."""

# In the order of the processing steps. Kernels use the indices below, and compare them.
FATES = {
    "poly_g": "A mate is all G, as a two-colour sequencer reads a cluster that gives no signal.",
    "unmerged": "The mates could be neither merged nor joined.",
    "no_primer": "No primer was found.",
    "one_primer": "The far primer was not found.",
    "unknown_tag": "A tag is not in the sheet, or too little of it was read.",
    "unused_tag_pair": "Both tags are in the sheet, but not together: a tag jump.",
    "too_short": "The insert is too short, as in a primer dimer.",
    "too_long": "The insert is too long.",
    "ambiguous_base": "The insert holds an uncalled base.",
    "other_marker": "The read belongs to a PCR of another marker.",
    "rare": "No other read confirms the sequence or, under obiclean, too few reads do.",
    "pcr_error": "Under obiclean, the sequence is one edit from a far more abundant one.",
    "chimera": "The sequence joins the start of one more abundant sequence to the end of another.",
    "kept": "The read is in the table of variants.",
}

(
    POLY_G,
    UNMERGED,
    NO_PRIMER,
    ONE_PRIMER,
    UNKNOWN_TAG,
    UNUSED_TAG_PAIR,
    TOO_SHORT,
    TOO_LONG,
    AMBIGUOUS_BASE,
    OTHER_MARKER,
    RARE,
    PCR_ERROR,
    CHIMERA,
    KEPT,
) = range(len(FATES))
DENOISING_FATES = ("pcr_error", "chimera", "kept")
