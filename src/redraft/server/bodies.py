"""What callers send. These models check requests, and describe them in OpenAPI. Unknown keys are ignored."""

from __future__ import annotations

from difflib import get_close_matches
from functools import lru_cache
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import AliasChoices, BaseModel, BeforeValidator, Field, model_validator

from redraft.server.selecting import PATH

Json = dict[str, Any]
Id = Annotated[str, Field(min_length=1, max_length=200, pattern=r"^[^\x00-\x1f\x7f/]+$")]
Name = Annotated[str, Field(max_length=4000, pattern=r"^[^\x00]*$")]
Offset = Annotated[int, Field(ge=0, le=1 << 31)]
Size = Annotated[int, Field(ge=1)]
Order = Literal["asc", "desc"]
IfExists = Literal["raise", "do_nothing"]
ThreadStatus = Literal["idle", "busy", "interrupted", "error"]
CancelAction = Literal["interrupt", "rollback"]
Mode = Literal[
    "values",
    "updates",
    "messages",
    "messages-tuple",
    "custom",
    "tasks",
    "checkpoints",
    "debug",
    "tools",
    "events",
    "lifecycle",
]
PruneStrategy = Literal["delete", "keep_latest"]
Names = Annotated[list[str], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)]
Listed = BeforeValidator(lambda given: given.split(",") if isinstance(given, str) else given)
"""For a list that a query may give as one string with commas."""
Namespace = tuple[str, ...]
DottedNamespace = Annotated[
    Namespace,
    BeforeValidator(
        lambda given: given.split(".") if isinstance(given, str) else given, json_schema_input_type=str
    ),
]


class Model(BaseModel):
    """A request, which an `Auth` handler may be shown and may change."""

    rest_key: ClassVar[str | None] = None
    """If set, the handler finds the request under this key, and its `top_keys` at the top as well."""
    top_keys: ClassVar[tuple[str, ...]] = ()

    def auth_value(self) -> Json:
        """Return a new copy of the keys that the handler is shown."""
        return self.model_dump()


class Body(Model):
    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, given: Any) -> Any:
        """Clients send null for what they leave out."""
        return {k: v for k, v in given.items() if v is not None} if isinstance(given, dict) else given


class Paged(Body):
    limit: Size = 10
    offset: Offset = 0
    select: Names | None = None


class RunConfig(Body):
    configurable: Json = {}
    tags: list[str] = []
    metadata: Json = {}
    recursion_limit: Annotated[int, Field(ge=1, le=1 << 31)] | None = None
    max_concurrency: Annotated[int, Field(ge=1, le=10_000)] | None = None
    run_name: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _with_other_keys_as_configurable(cls, given: Any) -> Any:
        """That is where LangChain puts them."""
        if not isinstance(given, dict) or not isinstance(own := given.get("configurable") or {}, dict):
            return given
        others = {k: v for k, v in given.items() if k not in cls.model_fields and v is not None}
        others.pop("callbacks", None)
        return {**given, "configurable": others | own} if others else given

    def given(self) -> Json:
        return self.model_dump(exclude_defaults=True)


class AssistantPatch(Body):
    graph_id: Id | None = None
    name: str | None = None
    description: str | None = None
    config: RunConfig | None = None
    context: Json | None = None
    metadata: Json = {}


class AssistantCreate(AssistantPatch):
    graph_id: Id
    assistant_id: Id | None = None
    name: str = "Untitled"
    config: RunConfig = Field(default_factory=RunConfig)
    context: Json = {}
    if_exists: IfExists = "raise"


class AssistantSearch(Paged):
    graph_id: str | None = None
    name: str | None = None
    metadata: Json = {}
    sort_by: Literal["assistant_id", "graph_id", "name", "created_at", "updated_at"] = "created_at"
    sort_order: Order = "desc"


class VersionSearch(Paged):
    metadata: Json = {}


class VersionChoice(Body):
    version: Annotated[int, Field(ge=1, le=1 << 31)]


class AssistantDelete(Body):
    delete_threads: bool = False


class Drawing(Body):
    xray: Annotated[int, Field(ge=0, le=20)] | bool = False


class Subgraphs(Body):
    recurse: bool = False


class CheckpointRef(Body):
    checkpoint_id: Name | None = None
    checkpoint_ns: Name = ""
    checkpoint_map: dict[Name, Name] | None = None


class AtCheckpoint(Body):
    checkpoint: CheckpointRef = Field(default_factory=CheckpointRef)
    checkpoint_id: Name | None = None

    def place(self) -> Json:
        place = {"checkpoint_id": self.checkpoint_id, **self.checkpoint.model_dump(exclude_defaults=True)}
        return {name: value for name, value in place.items() if value}


class Target(Body):
    node: str
    input: Any = None


Goto = str | Target | list[str | Target]


class RunCommand(Body):
    resume: Any = None
    update: Any = None
    goto: Goto | None = None

    @property
    def is_empty(self) -> bool:
        return self.resume is None and self.update is None and not self.goto


@lru_cache(maxsize=256)
def _is_like_expect(key: str) -> bool:
    return key.startswith("expect") or bool(get_close_matches(key, ["expect"], cutoff=0.8))


class Why(Body):
    reason: str | None = None
    expect: Id | None = Field(
        default=None, description="The checkpoint that the caller takes to be the head."
    )

    @model_validator(mode="before")
    @classmethod
    def _without_a_misspelt_guard(cls, given: Any) -> Any:
        """Other unknown keys are ignored, but ignoring this one would let a stale change through."""
        for key in given.keys() - cls.model_fields.keys() if isinstance(given, dict) else ():
            if _is_like_expect(key[:20].lower()):
                raise ValueError(f"Unknown key {key[:40]!r}. Did you mean 'expect'?")
        return given


class Update(Body):
    values: Any = None
    command: RunCommand | None = None
    as_node: str | None = None


class Superstep(Body):
    updates: list[Update] = Field(min_length=1)


class Ttl(Body):
    ttl: Annotated[float, Field(gt=0, le=1e8)] = Field(description="Minutes from now.")
    strategy: PruneStrategy = "delete"


class ThreadCreate(Body):
    thread_id: Id | None = None
    ttl: Ttl | None = None
    metadata: Json = {}
    if_exists: IfExists = "raise"
    supersteps: list[Superstep] = Field(default=[], max_length=1000)


class ThreadPatch(Body):
    metadata: Json = {}
    ttl: Ttl | None = None


class ThreadQuery(Body):
    include: Annotated[list[Literal["ttl"]], Listed] = []


class ThreadPrune(Body):
    thread_ids: list[Id] = Field(max_length=1000)
    strategy: PruneStrategy = "delete"


class ThreadJoin(Body):
    stream_mode: Annotated[list[Literal["run_modes", "lifecycle", "state_update"]], Listed] = Field(
        default=["run_modes"], validation_alias=AliasChoices("stream_mode", "stream_modes")
    )


class ThreadSearch(Paged):
    metadata: Json = {}
    values: Json = {}
    ids: list[Id] | None = Field(default=None, max_length=1000)
    thread_id: Id | None = None
    status: ThreadStatus | None = None
    extract: dict[str, Annotated[str, Field(max_length=500, pattern=PATH)]] = Field(default={}, max_length=10)
    sort_by: Literal["thread_id", "status", "created_at", "updated_at", "state_updated_at"] = "created_at"
    sort_order: Order = "desc"


class StateQuery(Body):
    subgraphs: bool = False
    select: Names | None = None


class StateAt(AtCheckpoint, StateQuery):
    pass


class StateUpdate(AtCheckpoint, Why):
    values: Any = None
    as_node: str | None = None


class History(AtCheckpoint):
    limit: Size = 10
    before: Name | Json | None = None
    metadata: Json = {}
    select: Names | None = None


class RunCreate(AtCheckpoint, Why):
    assistant_id: Id = Field(description="An assistant's id, or a graph's name.")
    input: Any = None
    command: RunCommand | None = None
    config: RunConfig = Field(default_factory=RunConfig)
    context: Json | None = None
    metadata: Json = {}
    stream_mode: Mode | list[Mode] = "values"
    stream_subgraphs: bool = False
    interrupt_before: Literal["*"] | list[str] | None = None
    interrupt_after: Literal["*"] | list[str] | None = None
    multitask_strategy: Literal["reject", "enqueue", "interrupt", "rollback"] = "enqueue"
    if_not_exists: Literal["create", "reject"] = "reject"
    on_disconnect: Literal["cancel", "continue"] = "continue"
    on_completion: Literal["delete", "keep"] = "delete"
    after_seconds: Annotated[float, Field(ge=0, le=366 * 86400)] = 0
    durability: Literal["sync", "async", "exit"] | None = None
    webhook: Name | None = None
    checkpoint_during: bool = Field(default=True, description='False stands for the durability "exit".')
    stream_resumable: bool = Field(default=True, description="Every stream can be resumed.")
    strict_resume: bool = Field(default=False, description="Refuse an answer that reaches no open question.")

    @model_validator(mode="after")
    def _without_an_empty_part(self) -> Self:
        """Front ends send an empty input with their commands."""
        if self.command is not None and self.command.is_empty:
            self.command = None
        if self.command is not None and self.input == {}:
            self.input = None
        if self.durability is None and not self.checkpoint_during:
            self.durability = "exit"
        return self


class RunList(Paged):
    status: Literal["pending", "running", "success", "error", "timeout", "interrupted"] | None = None


class RunWait(Body):
    cancel_on_disconnect: bool = False


class RunJoin(RunWait):
    stream_mode: Annotated[list[Mode], Listed] = []
    namespace: Names = Field(default=[], description="Only these graphs' events. The empty one is the root.")


class CancelChoice(Body):
    action: CancelAction | None = None


class RunCancel(Body):
    wait: bool = False
    reason: Name | None = None
    action: CancelAction = "interrupt"


class RunsCancel(Body):
    thread_id: Id | None = None
    run_ids: list[Id] = Field(default=[], max_length=1000)
    status: Literal["pending", "running", "all"] | None = None
    action: CancelAction = "interrupt"


class Edit(AtCheckpoint, Why):
    values: Json


class Recompute(Why):
    later_runs: Literal["replay", "drop"] | None = None
    allow: list[Name] = Field(default=[], max_length=100, description="Tools that may act again unasked.")


class Correction(Recompute):
    step: str = Field(description="A step's id, or its node's name if that ran once in the latest run.")
    values: Json = {}
    goto: Goto | None = None


class CallCorrection(Recompute):
    value: Any = Field(description="The new result. For a model: text, or a whole message.")


class OriginSearch(Body):
    text: Name = Field(min_length=1)


class Answer(Why):
    expect: Id
    resume: Any = Field(
        default=None, description="Leave it out to approve a breakpoint, or to go on after a change."
    )
    stream_mode: Mode | list[Mode] = "values"
    stream_subgraphs: bool = False

    @model_validator(mode="before")
    @classmethod
    def _only_known_keys(cls, given: Any) -> Any:
        """A body without `resume` approves, so a refusal under another key must not pass for one."""
        for name in (
            given.keys() - cls.model_fields.keys() - {"by", "roles"} if isinstance(given, dict) else ()
        ):
            raise ValueError(f"unknown key {name!r}. Send an answer as `resume`, and say no with /reject")
        return given


class Rejection(Why):
    """Ends a paused or failed run."""


class Listing(Body):
    limit: Size | None = None
    offset: Offset = 0


class StepList(Listing):
    checkpoint_id: Id | None = Field(default=None, description="The tip of another branch.")


class Recent(StepList):
    last: Size | None = Field(
        default=None, description="Only the last so many, which is quick on a long thread."
    )
    before: Name | None = Field(default=None, description="Only those before the one with this id.")


class CallAt(Body):
    checkpoint_id: Id | None = Field(default=None, description="The tip of another branch.")


class ItemKey(Body):
    namespace: Namespace
    key: str


class ItemPut(ItemKey):
    value: Json
    index: Literal[False] | list[str] | None = None
    ttl: Annotated[float, Field(gt=0, le=1e8)] | None = None


class ItemGet(Body):
    namespace: DottedNamespace = Field(description="Labels joined by dots.")
    key: str
    refresh_ttl: bool | None = None


class ItemSearch(Body):
    namespace: Namespace = Field(default=(), validation_alias=AliasChoices("namespace_prefix", "namespace"))
    filter: Json | None = None
    query: str | None = None
    limit: Size = 10
    offset: Offset = 0
    refresh_ttl: bool | None = None


class NamespaceList(Body):
    namespace: Namespace | None = Field(default=None, validation_alias=AliasChoices("prefix", "namespace"))
    suffix: Namespace | None = None
    max_depth: Annotated[int, Field(ge=1, le=1000)] | None = None
    limit: Size = 100
    offset: Offset = 0
