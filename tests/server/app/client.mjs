// Drives a server through the JavaScript SDK: node client.mjs URL
import assert from "node:assert/strict";
import { Client } from "@langchain/langgraph-sdk";

const client = new Client({ apiUrl: process.argv[2], apiKey: null, callerOptions: { maxRetries: 0 } });
const collect = async (stream) => {
  const parts = [];
  for await (const part of stream) parts.push(part);
  return parts;
};

const [assistant] = await client.assistants.search({ graphId: "refund" });
assert.ok((await client.assistants.getSchemas(assistant.assistant_id)).state_schema.properties.draft);

const { thread_id: thread } = await client.threads.create();
let run;
const parts = await collect(
  client.runs.stream(thread, "refund", {
    input: { topic: "tea" },
    streamMode: ["values", "updates", "custom"],
    streamSubgraphs: true,
    streamResumable: true,
    onRunCreated: (created) => (run = created.run_id),
  }),
);
assert.equal(parts[0].data.run_id, run);
assert.deepEqual(parts.at(-2).data.__interrupt__[0].value, { draft: "Draft: facts on tea" });
const rejoined = await collect(client.runs.joinStream(thread, run, { lastEventId: parts[2].id }));
assert.deepEqual(rejoined.map((part) => part.data), parts.slice(3).map((part) => part.data));
const custom = await collect(client.runs.joinStream(thread, run, { lastEventId: "-1", streamMode: ["custom"] }));
assert.deepEqual(custom.map((part) => part.event), ["metadata", "custom", "end"]);

const waiting = await client.threads.search({ status: "interrupted", metadata: { graph_id: "refund" }, limit: 1 });
assert.equal(waiting[0].thread_id, thread);
await client.threads.updateState(thread, { values: { draft: "Better" } });
await assert.rejects(client.threads.updateState(thread, { values: { topic: "x" } }), { status: 403 });
const [head] = await client.threads.getHistory(thread, { limit: 1 });
const done = await client.runs.wait(thread, "refund", { command: { resume: "yes" }, checkpoint: head.checkpoint });
assert.deepEqual([done.draft, done.verdict], ["Better", "yes"]);
await assert.rejects(client.runs.wait(thread, "refund", { command: { resume: "no" } }), { status: 409 });
await assert.rejects(client.runs.wait(null, "refund", { input: { topic: "fail" } }), /no such topic/);

const input = { messages: [{ type: "human", content: "hi" }] };
const tokens = await collect(client.runs.stream(null, "chat", { input, streamMode: "messages-tuple" }));
assert.equal(tokens.filter((p) => p.event === "messages").map((p) => p.data[0].content).join(""), "one two three");

await client.store.putItem(["js"], "k", { a: 1 });
assert.deepEqual((await client.store.getItem(["js"], "k")).value, { a: 1 });
await client.threads.delete(thread);
console.log("ok");
