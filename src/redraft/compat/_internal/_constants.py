"""LangGraph's private constants. Of its `__pregel_*` config keys, nodes get only READ and SEND."""

from redraft.constants import CONF as CONF
from redraft.constants import CONFIG_KEY_CHECKPOINTER as CONFIG_KEY_CHECKPOINTER
from redraft.constants import CONFIG_KEY_READ as CONFIG_KEY_READ
from redraft.constants import CONFIG_KEY_SEND as CONFIG_KEY_SEND
from redraft.constants import INTERRUPT as INTERRUPT
from redraft.constants import PREVIOUS as PREVIOUS
from redraft.constants import ROOT as ROOT
from redraft.constants import TASKS as TASKS

CONFIG_KEY_CHECKPOINT_ID = "checkpoint_id"
CONFIG_KEY_CHECKPOINT_MAP = "checkpoint_map"
CONFIG_KEY_CHECKPOINT_NS = "checkpoint_ns"
CONFIG_KEY_THREAD_ID = "thread_id"

CONFIG_KEY_CACHE = "__pregel_cache"
CONFIG_KEY_CALL = "__pregel_call"
CONFIG_KEY_DURABILITY = "__pregel_durability"
CONFIG_KEY_NODE_FINISHED = "__pregel_node_finished"
CONFIG_KEY_READ_STATE = "__pregel_read_state"
CONFIG_KEY_RESUME_MAP = "__pregel_resume_map"
CONFIG_KEY_RESUMING = "__pregel_resuming"
CONFIG_KEY_RUNTIME = "__pregel_runtime"
CONFIG_KEY_SCRATCHPAD = "__pregel_scratchpad"
CONFIG_KEY_STREAM = "__pregel_stream"
CONFIG_KEY_TASK_ID = "__pregel_task_id"

ERROR = "__error__"
INPUT = "__input__"
NO_WRITES = "__no_writes__"
OVERWRITE = "__overwrite__"
RESUME = "__resume__"
RETURN = "__return__"

NS_END = ":"
NS_SEP = "|"
NULL_TASK_ID = "00000000-0000-0000-0000-000000000000"
PULL = "__pregel_pull"
PUSH = "__pregel_push"
