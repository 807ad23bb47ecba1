import { connect } from "../../clients/typescript/src/node.ts";

/**
 * Only Python has `publish`, so this speaks the protocol. `scaled(x)` gives `{ y, more: [y as
 * float16, "note"] }`, where `y` is `x` times the version. `same-DTYPE` gives its input.
 */
export async function publishExamples(url, token) {
  const session = await connect(url, { token });
  const { channel } = session;
  const publish = async (name, dtype, ops, outputs) => {
    const x = channel.reserveIds(4);
    const results = ops.length > 0 ? [x + 1, x + 2] : [x];
    for (const command of [
      ["trace", x, [{ dtype, shape: null }]],
      ...ops.map(([op, scalars, attrs], at) => [
        "op",
        x + at + 1,
        op,
        [x + at, ...scalars],
        { attrs },
      ]),
      ["end_trace", x + 3, results],
    ])
      channel.post({ command });
    await channel.ask({
      command: ["publish", x + 3, name, { inputs: ["x"], outputs, overwrite: true }],
    });
  };
  for (const version of [1, 2]) {
    const ops = [
      ["multiply", [{ float: version }], {}],
      ["astype", [], { dtype: "float16" }],
    ];
    await publish("scaled", "float32", ops, { fields: { y: 0, more: [1, { value: "note" }] } });
  }
  for (const dtype of ["int64", "uint8", "bool", "bfloat16", "float16", "complex64"])
    await publish(`same-${dtype}`, dtype, [], 0);
  await session.close();
}
