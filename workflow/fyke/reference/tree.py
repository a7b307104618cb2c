"""A phylogeny stored as arrays, so that no operation recurses, and its Newick reader."""

import io
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from fyke.core.content import read_content
from fyke.core.errors import make_input_error

MAX_TIP_COUNT = 300_000
COMMENT = r"\[[^\]]*\]"
TOKEN = re.compile(
    rf"""{COMMENT}
    | :\s*(?:{COMMENT}\s*)*(?P<length>[^\s(),:;\[]*)
    | '(?P<quoted>(?:[^']|'')*)'
    | "(?P<double_quoted>[^"]*)"
    | (?P<unquoted>[^\s(),:;\[][^(),:;\[]*)
    | (?P<unclosed>\[.*)""",
    re.VERBOSE | re.DOTALL,
)
BRANCH_LENGTH = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,2})?")
MISSING_LENGTHS = ("", "NA", "NaN")  # as R writes them
DECIMAL_COMMA = re.compile(r":\d+,\d+[,)]")
NEWICK_START = re.compile(rf"\s*({COMMENT}\s*)*\(")
EXPORT_REMEDY = "Export one rooted tree as Newick, as ape::write.tree does"


@dataclass(frozen=True)
class Tree:
    """A rooted tree in which every node comes after its parent.

    Attributes
    ----------
    parents
        The parent of each node, of shape (node_count,). Node 0 is the root and its own parent.
    lengths
        The length of the branch above each node, in the units of the input.
    """

    parents: NDArray[np.int32]
    lengths: NDArray[np.float64]

    def __len__(self) -> int:
        return len(self.parents)

    @cached_property
    def depths(self) -> NDArray[np.float64]:
        """The length of the path from the root to each node, computed by pointer jumping."""
        depths, ancestors = self.lengths * (np.arange(len(self)) > 0), self.parents
        while ancestors.any():
            depths, ancestors = depths + depths[ancestors], ancestors[ancestors]
        return depths

    def sum_over_clades(
        self, nodes: NDArray[np.int32], values: NDArray[np.float64]
    ) -> NDArray[np.float64]:
        """Return for each node of the tree the sum of the `values` of the `nodes` in its clade."""
        totals = np.bincount(nodes, values, len(self)).tolist()
        parents = self.parents.tolist()
        for node in range(len(self) - 1, 0, -1):
            totals[parents[node]] += totals[node]
        return np.array(totals, np.float64)

    def count_in_clades(self, nodes: NDArray[np.int32]) -> NDArray[np.int32]:
        """Return for each node of the tree the number of `nodes` in its clade."""
        return self.sum_over_clades(nodes, np.ones(len(nodes))).astype(np.int32)


def read_tree(path: Path) -> tuple[Tree, dict[int, str]]:
    """Read a file of one Newick tree.

    Returns
    -------
    tuple[Tree, dict[int, str]]
        The tree in preorder, and the name of each named tip by its node. If the file has no branch
        lengths, the tree is ultrametric, with each clade's age the logarithm of its tip count, as
        expected under a constant speciation rate.
    """
    from Bio.Phylo import NewickIO

    text = _read_newick_text(path)
    try:
        trees = list(NewickIO.parse(io.StringIO(TOKEN.sub(_normalise_token, text))))
    except (NewickIO.NewickError, ValueError) as error:
        cause = f"the tree is malformed or truncated ({str(error)[:80].rstrip('.')})"
        raise make_input_error(path, cause, EXPORT_REMEDY) from None
    if len(trees) > 1:
        raise make_input_error(path, f"the file contains {len(trees)} trees", EXPORT_REMEDY)
    parents: list[int] = []
    lengths, tip_names = [], {}
    stack = [(trees[0].root, 0)]
    while stack:
        clade, parent = stack.pop()
        node = len(parents)
        parents.append(parent)
        lengths.append(clade.branch_length or 0)
        stack += [(child, node) for child in reversed(clade.clades)]
        if not clade.clades and clade.name:
            tip_names[node] = clade.name
    if len(tip_names) < 2:
        raise make_input_error(path, "the tree has fewer than two named tips", EXPORT_REMEDY)
    # Neighbour joining can produce small negative lengths.
    tree = Tree(np.array(parents, np.int32), np.array(lengths, np.float64).clip(min=0))
    if not tree.lengths[1:].any():
        ages = np.log(tree.count_in_clades(np.array(list(tip_names), np.int32)).clip(min=1))
        tree = Tree(tree.parents, ages[tree.parents] - ages)
    return tree, tip_names


def _read_newick_text(path: Path) -> str:
    text = read_content(path)
    if not isinstance(text, str) or not NEWICK_START.match(text):
        is_nexus = isinstance(text, str) and text.lstrip().upper().startswith("#NEXUS")
        cause = "the file is in NEXUS format" if is_nexus else "the file is not a Newick tree"
        raise make_input_error(path, cause, EXPORT_REMEDY)
    uncommented = re.sub(COMMENT, "", text)
    if uncommented.count(",") > MAX_TIP_COUNT:
        remedy = "Provide one tree, pruned to the group that the marker amplifies"
        raise make_input_error(path, f"the tree has more than {MAX_TIP_COUNT:,} tips", remedy)
    if DECIMAL_COMMA.search(uncommented):
        raise make_input_error(path, "the branch lengths have decimal commas", "Use decimal points")
    return text


def _normalise_token(token: re.Match[str]) -> str:
    """Rewrite a token in the form that Biopython parses correctly; it reads others as names."""
    kind = token.lastgroup
    if kind is None or (kind == "length" and token[kind] in MISSING_LENGTHS):
        return ""
    if kind == "unclosed" or (kind == "length" and not BRANCH_LENGTH.fullmatch(token[kind])):
        raise ValueError(f"at {token[0]}")
    if kind == "length":
        return f":{float(token[kind])}"
    name = " ".join(token[kind].split())
    return "'{}'".format(name if kind == "quoted" else name.replace("'", "''")) if name else ""
