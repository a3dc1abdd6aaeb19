"""How one field of the state folds the writes of a step."""

from redraft.channels.any_value import AnyValue
from redraft.channels.base import BaseChannel
from redraft.channels.binop import BinaryOperatorAggregate
from redraft.channels.delta import DeltaChannel
from redraft.channels.ephemeral_value import EphemeralValue
from redraft.channels.last_value import LastValue, LastValueAfterFinish
from redraft.channels.named_barrier_value import NamedBarrierValue, NamedBarrierValueAfterFinish
from redraft.channels.topic import Topic
from redraft.channels.untracked_value import UntrackedValue

__all__ = [
    "AnyValue",
    "BaseChannel",
    "BinaryOperatorAggregate",
    "DeltaChannel",
    "EphemeralValue",
    "LastValue",
    "LastValueAfterFinish",
    "NamedBarrierValue",
    "NamedBarrierValueAfterFinish",
    "Topic",
    "UntrackedValue",
]
