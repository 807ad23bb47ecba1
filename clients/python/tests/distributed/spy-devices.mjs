/** Custom devices that note each call in the file that SPY_LOG names. */

import { appendFileSync } from "node:fs";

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
  add("SEALED:0", { copyOut: () => refuse("PERMISSION_DENIED", "nothing leaves") });
  add("SHORT:0", { copyOut: ({ tensor }) => ({ ...tensor, bytes: tensor.bytes.subarray(1) }) });
};
