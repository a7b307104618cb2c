"""Lists the prototypes of a trained ProtoPNet, and decomposes its logits into their terms."""

import json
from collections.abc import Sequence

import torch
from torch import Tensor

from fyke.classifiers.explanations import (
    ClassScore,
    LogitTerm,
    Prototype,
    PrototypeExplanation,
    PrototypeMatch,
    PrototypeNeighbour,
    Segment,
)
from fyke.classifiers.model import ModelState
from fyke.classifiers.neural.device import configure_torch
from fyke.classifiers.neural.prediction.classifier import NetworkClassifier
from fyke.classifiers.neural.protopnet.network import ProtoPNet
from fyke.classifiers.neural.protopnet.projection import PrototypeSources
from fyke.classifiers.neural.settings import NoveltySettings
from fyke.sequence.batches import Batch, to_batch

SCORED_CLASS_COUNT, TOP_PROTOTYPE_COUNT, NEIGHBOUR_COUNT = 2, 5, 3
MAX_OTHER_TERMS, MIN_OTHER_CONTRIBUTION = 3, 0.05  # for the listed prototypes of other classes


class ProtopnetClassifier(NetworkClassifier):
    """A `NetworkClassifier` that is also a `PrototypeExplainer`."""

    network: ProtoPNet

    def __init__(self, network: ProtoPNet, state: ModelState, novelty: NoveltySettings) -> None:
        super().__init__(network, state, novelty)
        arrays = state.arrays
        self._sources = PrototypeSources(arrays["sources.barcodes"], arrays["sources.starts"])
        self._record_ids: list[str] = json.loads(arrays["records"].tobytes())  # by barcode

    def get_prototypes(self) -> list[Prototype]:
        return list(map(self._get_prototype, range(self.network.dimensions.prototype_count)))

    def explain_sequences(
        self, sequences: Sequence[str], threads: int
    ) -> list[PrototypeExplanation]:
        network = self.network
        oriented = self.orient_sequences(sequences, threads)
        inputs = [sequence[: network.width] for sequence in oriented]
        with configure_torch(threads):
            all_similarities, all_starts = self._match_prototypes(to_batch(inputs), slice(None))
            logits = network.head(all_similarities.to(network.device))[:, :-1].cpu()
            top_logits, top_labels = logits.topk(min(SCORED_CLASS_COUNT, len(self.classes)))
            neighbours = self._find_neighbours(top_labels[:, 0].unique().tolist())
        explanations = []
        for row, sequence in enumerate(inputs):
            similarities, starts = all_similarities[row], all_starts[row]
            labels = top_labels[row].tolist()
            scores = [
                self._decompose_logit(label, logit, similarities, starts)
                for label, logit in zip(labels, top_logits[row].tolist(), strict=True)
            ]
            most_activated = _sort_descending(similarities)[:TOP_PROTOTYPE_COUNT].tolist()
            matches = [self._get_match(index, similarities, starts) for index in most_activated]
            explanations.append(
                PrototypeExplanation(sequence, scores, matches, neighbours[labels[0]])
            )
        return explanations

    def _match_prototypes(self, batch: Batch, indices: list[int] | slice) -> tuple[Tensor, Tensor]:
        """Return the similarities and starts of the prototypes `indices`, on the CPU."""
        body, codes = self.network.body, torch.from_numpy(batch).to(self.network.device)
        similarities, starts = body.match_prototypes(codes, body.normalise_prototypes()[indices])
        return similarities.cpu(), starts.cpu()

    def _decompose_logit(
        self, label: int, logit: float, similarities: Tensor, starts: Tensor
    ) -> ClassScore:
        head = self.network.head
        weights = (head.weight[label] * head.log_gain.exp()).cpu()

        def get_term(index: int) -> LogitTerm:
            return LogitTerm(self._get_match(index, similarities, starts), float(weights[index]))

        own_indices = self._get_prototype_indices(label)
        contributions = similarities * weights
        contributions[own_indices] = 0
        largest = _sort_descending(contributions.abs())[:MAX_OTHER_TERMS]
        other_indices = largest[contributions[largest].abs() >= MIN_OTHER_CONTRIBUTION].tolist()
        contributions[other_indices] = 0
        return ClassScore(
            self.class_names[label],
            sorted(map(get_term, own_indices), key=lambda term: term.match.start),
            list(map(get_term, other_indices)),
            float(contributions.sum()),
            logit,
        )

    def _find_neighbours(self, labels: list[int]) -> dict[int, list[PrototypeNeighbour]]:
        """For each prototype of `labels`, find the most similar barcodes other than its source."""
        indices = [index for label in labels for index in self._get_prototype_indices(label)]
        similarities, starts = self._match_prototypes(self.classes.barcodes, indices)
        neighbours: dict[int, list[PrototypeNeighbour]] = {label: [] for label in labels}
        for column, index in enumerate(indices):
            # Rounding error must not decide the order of barcodes that contain the same segment.
            order = _sort_descending(similarities[:, column].round(decimals=4))
            barcodes = order[order != self._sources.barcode_indices[index]][:NEIGHBOUR_COUNT]
            neighbours[index // self.network.dimensions.prototypes] += [
                PrototypeNeighbour(
                    self._get_prototype(index),
                    self._get_segment(barcode, int(starts[barcode, column])),
                    float(similarities[barcode, column]),
                )
                for barcode in barcodes.tolist()
            ]
        return neighbours

    def _get_prototype_indices(self, label: int) -> list[int]:
        count = self.network.dimensions.prototypes
        return list(range(label * count, (label + 1) * count))

    def _get_match(self, index: int, similarities: Tensor, starts: Tensor) -> PrototypeMatch:
        prototype = self._get_prototype(index)
        return PrototypeMatch(prototype, int(starts[index]), float(similarities[index]))

    def _get_prototype(self, index: int) -> Prototype:
        barcode, start = self._sources.barcode_indices[index], self._sources.starts[index]
        return Prototype(index + 1, self._get_segment(int(barcode), int(start)))

    def _get_segment(self, barcode: int, start: int) -> Segment:
        taxon = self.class_names[self.classes.barcode_labels[barcode]]
        bases = self.classes.sequences[barcode][start : start + self.network.dimensions.span]
        return Segment(taxon, self._record_ids[barcode], start, bases)


def _sort_descending(values: Tensor) -> Tensor:
    return values.argsort(descending=True, stable=True)
