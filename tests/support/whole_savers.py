"""Savers that a graph reaches through the adapter."""

from redraft.checkpoint.base import WRITES_IDX_MAP, BaseCheckpointSaver, CheckpointTuple
from redraft.checkpoint.memory import InMemorySaver


def place(config):
    found = config["configurable"]
    return found["thread_id"], found.get("checkpoint_ns", ""), found.get("checkpoint_id")


def config_at(thread, ns, id):
    return {"configurable": {"thread_id": thread, "checkpoint_ns": ns, "checkpoint_id": id}}


class DictSaver(BaseCheckpointSaver):
    """As strict as a real one may be: it stores only new versions, and never replaces a checkpoint."""

    def __init__(self, **options):
        super().__init__(**options)
        self.checkpoints, self.values, self.writes = {}, {}, {}

    def put(self, config, checkpoint, metadata, new_versions):
        thread, ns, parent = place(config)
        values = checkpoint["channel_values"]
        for name, version in new_versions.items():
            assert (thread, ns, name, version) not in self.values
            self.values[thread, ns, name, version] = name in values and self.serde.dumps_typed(values[name])
        at = thread, ns, checkpoint["id"]
        assert at not in self.checkpoints
        self.checkpoints[at] = self.serde.dumps_typed(
            [{**checkpoint, "channel_values": {}}, metadata, parent]
        )
        return config_at(*at)

    def put_writes(self, config, writes, task_id, task_path=""):
        assert place(config) in self.checkpoints
        kept = self.writes.setdefault(place(config), {})
        replaces = all(channel in WRITES_IDX_MAP for channel, _ in writes)
        for index, (channel, value) in enumerate(writes):
            at = task_id, WRITES_IDX_MAP.get(channel, index)
            if replaces or at not in kept:
                kept[at] = self.serde.dumps_typed((task_id, channel, value))

    def get_tuple(self, config):
        return next(self.list(config), None)

    def list(self, config, *, filter=None, before=None, limit=None):
        thread, ns, only = place(config)
        ids = sorted((at[2] for at in [*self.checkpoints] if at[:2] == (thread, ns)), reverse=True)
        wanted = (id for id in ids if only in (None, id) and (before is None or id < place(before)[2]))
        found = (self._read(thread, ns, id) for id in wanted)
        matching = (saved for saved in found if (filter or {}).items() <= saved.metadata.items())
        return matching if limit is None else iter([*matching][:limit])

    def _read(self, thread, ns, id):
        load = self.serde.loads_typed
        checkpoint, metadata, parent = load(self.checkpoints[thread, ns, id])
        for name, version in checkpoint["channel_versions"].items():
            if value := self.values[thread, ns, name, version]:
                checkpoint["channel_values"][name] = load(value)
        writes = [load(write) for _, write in sorted(self.writes.get((thread, ns, id), {}).items())]
        above = parent and config_at(thread, ns, parent)
        return CheckpointTuple(config_at(thread, ns, id), checkpoint, metadata, above, writes)

    async def aput(self, *arguments):
        return self.put(*arguments)

    async def aput_writes(self, config, writes, task_id, task_path=""):
        self.put_writes(config, writes, task_id, task_path)

    async def aget_tuple(self, config):
        return self.get_tuple(config)

    async def alist(self, config, **options):
        for saved in self.list(config, **options):
            yield saved


class CountingSaver(InMemorySaver):
    puts = 0

    def put(self, config, checkpoint, metadata, new_versions):
        self.puts += 1
        return super().put(config, checkpoint, metadata, new_versions)
