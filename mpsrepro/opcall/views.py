"""A layout, spelt as a person would: `.t()`, `[:, ::2]`, `.expand()`, and `as_strided` as a last resort."""

from collections.abc import Sequence

from mpsrepro.probe.protocol.layouts import CHANNELS_LAST, Axis, View, contiguous


def is_channels_last(view: View) -> bool:
    """Whether its base is made with that memory format, in place of a permutation."""
    return view.order == CHANNELS_LAST.get(len(view.order)) and not view.lead and view.raw is None


def base_shape(view: View) -> tuple[int, ...]:
    if view.raw is not None or view.lead:
        return (view.storage_size,)
    order = sorted(view.order) if is_channels_last(view) else view.order
    return tuple(view.axes[dim].base_length for dim in order)


def on_one_base(views: Sequence[View]) -> list[View]:
    """The same geometries, for tensors that share memory."""
    size = max(view.storage_size for view in views)
    alike = [padded(view, size) for view in views]
    if len({(base_shape(view), is_channels_last(view)) for view in alike}) == 1:
        return alike
    raws = [contiguous(view.shape)._replace(raw=view.stride, lead=view.offset) for view in views]
    return [view._replace(tail=size - view.storage_size) for view in raws]


def spell_view(view: View) -> str:
    """What follows the base."""
    if view.raw is not None:
        return f".as_strided({view.shape}, {view.raw}{f', {view.lead}' if view.lead else ''})"
    slices = [_slice(axis) for axis in view.axes]
    while slices and slices[-1] == ":":
        slices.pop()
    is_expanded = any(axis.step == 0 for axis in view.axes)
    return (
        _without_lead(view)
        + ("" if is_channels_last(view) else _permutation(view.order))
        + (f"[{', '.join(slices)}]" if slices else "")
        + (f".expand({sizes(view.shape)})" if is_expanded else "")
    )


def spell_dense_copy(view: View, *, must_copy: bool) -> str:
    """What follows a view, to make it row-major from the start of a storage of its own."""
    dense = contiguous(view.shape).stride
    odd = [n for n, ours, usual in zip(view.shape, view.stride, dense, strict=True) if ours != usual]
    if odd and 0 not in view.shape:
        # `contiguous` does nothing about the strides of dimensions of size 1.
        return ".contiguous()" if max(odd) > 1 else ".clone(memory_format=torch.contiguous_format)"
    return ".clone()" if must_copy or view.offset else ""


def sizes(shape: Sequence[int]) -> str:
    return ", ".join(map(str, shape)) or "()"


def padded(view: View, size: int) -> View:
    """With a base of `size` elements, if more rows can make it so."""
    missing = size - view.storage_size
    if view.raw is not None:
        return view._replace(tail=view.tail + missing)
    outermost = next((dim for dim in view.order if view.axes[dim].step), None)
    if outermost is None:
        return view
    axis = view.axes[outermost]
    rows, rest = divmod(missing, view.stride[outermost] // axis.step)
    return view if rest else view.with_axis(outermost, after=axis.after + rows)


def _without_lead(view: View) -> str:
    if not view.lead:
        return ""
    shape = [view.axes[dim].base_length for dim in view.order]
    if not shape:
        return f"[{view.lead}]"
    return f"[{view.lead}:]" + (f".view({sizes(shape)})" if len(shape) > 1 else "")


def _permutation(order: Sequence[int]) -> str:
    moved = [dim for position, dim in enumerate(order) if position != dim]
    if not moved:
        return ""
    if len(order) == 2:
        return ".t()"
    if len(moved) == 2:
        return f".transpose({sizes(sorted(moved))})"
    return f".permute({sizes([order.index(dim) for dim in range(len(order))])})"


def _slice(axis: Axis) -> str:
    if not axis.step:
        return ":"
    stop = axis.before + axis.length * axis.step if axis.after > 0 else ""
    return f"{axis.before or ''}:{stop}" + (f":{axis.step}" if axis.step > 1 else "")
