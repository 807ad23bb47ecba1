// A graph pass that divides by a constant by multiplying with its reciprocal. That is faster, and
// may change the last bit, which is why it is not built in.
//
//   tensorwire serve --plugin examples/plugins/reciprocal.mjs

/** @type {import("tensorwire/plugin").Plugin} */
export default function register(host) {
  host.registerOptimizer({
    deviceType: "CPU",
    async optimize(graph) {
      const properties = await graph.properties({ evaluate: true });
      graph.rewrite(({ op, inputs }, add) => {
        if (op !== "divide") return undefined;
        const [x, divisor] = inputs;
        const { dtype, shape, values } = properties.of(divisor);
        const isPlain = dtype === "float32" && x.dtype === dtype && shape.length === 0;
        return isPlain && values ? add("multiply", [x, 1 / values[0]]) : undefined;
      });
    },
  });
}
