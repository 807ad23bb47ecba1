/** Attrs in the forms that NumPy and PyTorch users write, turned into those of the op's record. */

import { maxRank } from "../../core/shape.ts";
import { invalid, quote } from "../../core/status.ts";
import type { Fields } from "./tensors.ts";

type Shorthand = (value: unknown) => Fields;

const isPair = (value: unknown): value is [unknown, unknown] =>
  Array.isArray(value) && value.length === 2;

function padWidths(given: unknown): Fields {
  const isNested = Array.isArray(given) && given.some(Array.isArray);
  const rows: unknown[] = isNested ? given : [Array.isArray(given) ? given : [given]];
  const isRow = (row: unknown): row is unknown[] =>
    Array.isArray(row) && [1, 2].includes(row.length) && !row.some(Array.isArray);
  if (!rows.every(isRow))
    throw invalid(`needs one width, one pair or a pair for each axis, got ${quote(given)}`);
  return { before: rows.map((row) => row[0]), after: rows.map((row) => row.at(-1)) };
}

function pairedAxes(axes: unknown): Fields {
  if (isPair(axes)) return { axes1: axes[0], axes2: axes[1] };
  if (typeof axes !== "number" || !Number.isInteger(axes))
    throw invalid(`axes must be a count or a pair, got ${quote(axes)}`);
  if (axes < 0 || axes > maxRank) throw invalid(`axes must be from 0 to ${maxRank}, got ${axes}`);
  const first = [...Array(axes).keys()];
  return { axes1: first.map((axis) => axis - axes), axes2: first };
}

function normOrder(ord: unknown): Fields {
  return { ord: typeof ord === "number" ? `${ord}`.replace("Infinity", "inf") : (ord ?? "fro") };
}

function betas(pair: unknown): Fields {
  if (isPair(pair)) return { beta1: pair[0], beta2: pair[1] };
  throw invalid(`betas must be two numbers, got ${quote(pair)}`);
}

const shorthands = new Map<string, readonly [attr: string, expand: Shorthand]>([
  ["pad", ["pad_width", padWidths]],
  ["tensordot", ["axes", pairedAxes]],
  ["matrix_norm", ["ord", normOrder]],
  ["adam_step", ["betas", betas]],
  ["adamw_step", ["betas", betas]],
]);

export function expandShorthand(op: string, attrs: Fields): Fields {
  const shorthand = shorthands.get(op);
  if (!shorthand || !Object.hasOwn(attrs, shorthand[0])) return attrs;
  const [name, expand] = shorthand;
  const { [name]: value, ...others } = attrs;
  return { ...others, ...expand(value) };
}
