"""What a build knows about some ops: their parameters, and the public functions that may lead to them."""

from __future__ import annotations

from ..calls import NotRebuildable, find_op
from ..compare import traits
from ..compare.call import schema_of
from ..context import Context
from .spellings import spellings_of


def main(context: Context) -> None:
    for name in context.payload["ops"]:
        try:
            op = find_op(name)
        except NotRebuildable:  # a library's own op
            continue
        schema = schema_of(op)
        context.channel.send(
            "studied",
            op=name,
            parameters=schema.parameters,
            written=schema.written,
            is_view=schema.is_view or schema.name in traits.STRIDES_MATTER,
            is_pointwise=schema.is_pointwise,
            spellings=spellings_of(op),
        )
