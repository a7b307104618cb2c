import torch

from fyke.classifiers.neural.embedding_sums import sum_embeddings


def test_sums_and_gradients_equal_those_of_a_product_with_counts():
    generator = torch.Generator().manual_seed(0)
    embeddings = torch.randn(30, 4, generator=generator, requires_grad=True)
    bag_sizes = torch.tensor([7, 0, 40, 1, 0])
    indices = torch.randint(25, (48,), generator=generator, dtype=torch.int32)
    bags = indices.split(bag_sizes.tolist())
    counts = torch.stack([bag.bincount(minlength=30) for bag in bags]).float()
    output_gradient = torch.randn(5, 4, generator=generator)
    sums = sum_embeddings(embeddings, indices, bag_sizes)
    sums.backward(output_gradient)
    torch.testing.assert_close(sums, counts @ embeddings)
    torch.testing.assert_close(embeddings.grad, counts.T @ output_gradient)
