/** Custom devices that note each call in the file that SPY_LOG names. */

import { appendFileSync, readFileSync } from "node:fs";
import { setTimeout } from "node:timers/promises";

const note = (line) => appendFileSync(process.env.SPY_LOG, `${line}\n`);

function noting(name, value) {
  return () => {
    note(name);
    return value;
  };
}

function handleOf(tensor) {
  note("made");
  return {
    tensor,
    rank: noting("rank", tensor.shape.length),
    size: noting("size", 42),
    summary: noting("summary", "<spied>"),
    release: noting("release"),
  };
}

function refuse(code, message) {
  throw Object.assign(new Error(message), { code });
}

/** Ends once the log has the line `go`. */
async function stuck(result) {
  while (!readFileSync(process.env.SPY_LOG, "utf8").includes("go\n")) await setTimeout(10);
  return result();
}

const hooks = {
  copyIn: handleOf,
  copyOut: ({ tensor }) => tensor,
  async execute(op, inputs) {
    if (op.name === "sin") refuse("UNIMPLEMENTED", "it has no sine");
    if (op.name === "cos") return [];
    return (await op.evaluate(inputs.map(({ tensor }) => tensor))).map(handleOf);
  },
};

export default (host) => {
  const add = (name, more) =>
    host.registerDevice({ name: `/task:0/device:${name}`, ...hooks, ...more });
  add("SPY:0");
  add("SPY:1", { pins: (op) => ({ exp: true, negative: false })[op] });
  add("SPY:2", { pins: async () => false });
  add("STUCK:0", { copyIn: (tensor) => stuck(() => handleOf(tensor)) });
  add("STUCK:1", { execute: (_, [{ tensor }]) => stuck(() => [handleOf(tensor)]) });
  add("STUCK:2", { copyOut: ({ tensor }) => stuck(() => tensor) });
  add("SEALED:0", { copyOut: () => refuse("PERMISSION_DENIED", "nothing leaves") });
  add("SHORT:0", { copyOut: ({ tensor }) => ({ ...tensor, bytes: tensor.bytes.subarray(1) }) });
};
