"""embedding's gradient ignores padding_idx."""


def backward(grad, indices, rows, padding_idx, scale):
    return torch.ops.aten.embedding_dense_backward(grad.cpu(), indices.cpu(), rows, -1, scale).to("mps")


kernel("embedding_dense_backward", backward)
