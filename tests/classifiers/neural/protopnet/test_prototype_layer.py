import numpy as np
import pytest
import torch

from fyke.classifiers.neural.protopnet.best_matches import find_best_matches
from fyke.classifiers.neural.protopnet.last_layer import ReparameterisedLastLayer
from fyke.classifiers.neural.protopnet.network import Dimensions, ProtoPNet
from fyke.classifiers.neural.protopnet.phases import compute_prototype_losses
from fyke.sequence.batches import to_batch
from helpers.references import draw_sequence


def build_network(latent_weight=0.7, depth=1, stride=1):
    torch.manual_seed(0)
    return ProtoPNet(Dimensions(4, 40, 3, 5, latent_weight, 6, depth, stride)).eval()


def encode_sequences(*sequences):
    return torch.from_numpy(to_batch(sequences))


@pytest.mark.parametrize(("latent_weight", "stride"), [(0, 1), (0.7, 1), (0.7, 2), (1, 2)])
def test_similarity_is_the_papers_weighted_mean_of_two_cosines(latent_weight, stride):
    layer, query = (
        build_network(latent_weight, stride=stride).body,
        encode_sequences(draw_sequence(40, 1)),
    )
    bases = layer.one_hot(query)
    latent = torch.nn.functional.leaky_relu(layer.backbone.layers[0](bases))[0].T
    latent_parts, base_parts = layer.vectors.split([30, 40], 1)
    window_similarities = [
        latent_weight
        * torch.cosine_similarity(
            latent_parts, latent[start : start + 10].view(5, 2, 6).amax(1).flatten()
        )
        + (1 - latent_weight)
        * torch.cosine_similarity(base_parts, bases[0].T[start : start + 10].flatten())
        for start in range(0, 31, stride)
    ]
    best = torch.stack(window_similarities).max(0)
    similarities, starts = layer.match_prototypes(query, layer.normalise_prototypes())
    torch.testing.assert_close(similarities[0], best.values)
    assert starts[0].tolist() == (best.indices * stride).tolist()


def test_the_sparse_gradients_are_those_of_autograd():
    torch.manual_seed(0)
    inputs = torch.randn(5, 9, 7, requires_grad=True), torch.randn(11, 7, requires_grad=True)
    weights = torch.randn(5, 11)
    sparse = torch.autograd.grad((find_best_matches(*inputs)[0] * weights).sum(), inputs)
    dense = torch.autograd.grad(((inputs[0] @ inputs[1].T).amax(1) * weights).sum(), inputs)
    torch.testing.assert_close(sparse, dense)


def test_a_sequence_scores_the_same_in_any_batch():
    network, short = build_network(depth=2), draw_sequence(25, 1)
    together = network(encode_sequences(draw_sequence(90, 2), short, "A"))
    torch.testing.assert_close(network(encode_sequences(short))[0], together[1])
    assert together.isfinite().all()


def test_the_last_layer_starts_at_one_for_own_prototypes_and_minus_a_half_for_others():
    weight = build_network().head.weight
    assert weight[1].tolist() == [-0.5] * 3 + [1] * 3 + [-0.5] * 6


def test_the_l1_penalty_starts_from_the_sparsest_weights_with_the_same_probabilities():
    head, similarities = build_network().head, torch.rand(8, 12)
    before = head(similarities).softmax(1)
    ReparameterisedLastLayer(head, similarities.mean(0), 0).update_head()
    torch.testing.assert_close(head(similarities).softmax(1), before)
    assert head.weight[1].tolist() == [0] * 3 + [1.5] * 3 + [0] * 6


def test_the_l1_penalty_counts_only_other_species_prototypes():
    head, similarities, labels = build_network().head, torch.rand(8, 12), torch.arange(8) % 4
    head.weight.data[0, 5] += 0.25
    plain, penalised = (
        ReparameterisedLastLayer(head, similarities.mean(0), weight).compute_loss(
            similarities, labels
        )
        for weight in (0, 2)
    )
    assert (penalised - plain).item() == pytest.approx(0.5, abs=1e-5)


def test_cluster_and_separation_losses_take_the_nearest_own_and_other_prototypes():
    similarities = torch.tensor([[0.9, 0.5, 0.3], [0.2, 0.1, 0.7], [0.4, 0.6, 0.1]])
    is_own = torch.tensor([[1, 1, 0], [0, 0, 1], [0, 0, 0]], dtype=torch.bool)
    losses = [loss.item() for loss in compute_prototype_losses(similarities, is_own)]
    assert losses == pytest.approx([-np.mean([0.9, 0.7]), np.mean([0.3, 0.2, 0.6])])
