/** Arrays and plain objects, nested to any depth. */

export const isPlainObject = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && Object.getPrototypeOf(value) === Object.prototype;

export function mapLeaves(nest: unknown, change: (leaf: unknown) => unknown): unknown {
  if (Array.isArray(nest)) return nest.map((item) => mapLeaves(item, change));
  if (!isPlainObject(nest)) return change(nest);
  return Object.fromEntries(
    Object.entries(nest).map(([name, item]) => [name, mapLeaves(item, change)]),
  );
}

export function leavesOf(nest: unknown): unknown[] {
  const leaves: unknown[] = [];
  mapLeaves(nest, (leaf) => leaves.push(leaf));
  return leaves;
}
