/**
 * A custom device that says what it is asked to do, and leaves the arithmetic to the CPU.
 *
 *     tensorwire serve --plugin examples/plugins/logging-device.mjs
 *
 * Then, in Python: `with tw.device("LOGGING:0"): ...`
 */

const describe = ({ dtype, shape }) => `${dtype}[${shape}]`;

const log = (line) => console.error(`LOGGING:0 ${line}`);

function handleOf(tensor) {
  return {
    tensor,
    rank: () => tensor.shape.length,
    size: (axis) => tensor.shape[axis],
    summary: () => `<logged ${describe(tensor)}>`,
  };
}

/** @type {import("tensorwire/plugin").Plugin} */
export default function loggingDevice(host) {
  host.registerDevice({
    name: `/task:${host.task}/device:LOGGING:0`,

    copyIn(tensor) {
      log(`copies in ${describe(tensor)}`);
      return handleOf(tensor);
    },

    copyOut({ tensor }) {
      log(`copies out ${describe(tensor)}`);
      return tensor;
    },

    async execute(op, handles) {
      const inputs = handles.map(({ tensor }) => tensor);
      log(`runs ${op.name}(${inputs.map(describe).join(", ")})`);
      return (await op.evaluate(inputs)).map(handleOf);
    },
  });
}
