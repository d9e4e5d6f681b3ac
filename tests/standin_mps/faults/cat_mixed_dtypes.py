"""cat casts every input to the first one's dtype on the way. Not for use with another fault of cat."""


def cat(tensors, dim=0):
    parts = [t.cpu() for t in tensors]
    promoted = torch.cat(parts, dim).dtype
    return torch.cat([part.to(parts[0].dtype) for part in parts], dim).to("mps", promoted)


kernel("cat", cat)
