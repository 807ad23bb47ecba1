/** Brings the ops of an older format up to date. Each becomes one op on the same edges. */

import type { Attrs } from "../../ir/graph.ts";

type Op = readonly [name: string, attrs: Attrs];

function withSizes(op: string, attrs: Attrs, sizes: readonly unknown[], sources: number): Op {
  return [
    "with_sizes",
    { op, attrs: JSON.stringify(attrs), sizes: JSON.stringify(sizes), sources },
  ];
}

const lengthOf = (of: number) => ({ of, axis: 0 });

const vectorOf = (length: unknown, sources: number): Op =>
  withSizes("zeros", { shape: ["$0"], dtype: "bool" }, [length], sources);

/** `template` has null where the length of the next input goes. */
function shaped(op: string, template: unknown, others: Attrs = {}): Op {
  const sizes: unknown[] = [];
  const shape = [template]
    .flat()
    .map((size) => size ?? `$${sizes.push(lengthOf(sizes.length)) - 1}`);
  return withSizes(op, { shape, ...others }, sizes, sizes.length);
}

/** Format 1 passed an unknown size as a bool vector of that length. */
const fromFormat1 = new Map<string, (attrs: Attrs) => Op>([
  ["extent", ({ axis }) => vectorOf({ of: 0, axis }, 1)],
  ["combine_extents", ({ by }) => vectorOf([by, lengthOf(0), lengthOf(1)], 2)],
  ["reshape_to_extents", ({ shape }) => shaped("reshape", shape)],
  ["zeros_of_extents", ({ shape }) => shaped("zeros", shape, { dtype: "bool" })],
]);

export function migrated(version: number, [name, attrs]: Op): Op {
  return (version === 1 && fromFormat1.get(name)?.(attrs)) || [name, attrs];
}
