/** The arguments of the gradient's kernel, and what it keeps in scratch. */

import type { Expr, LoopBuilder, Pointer } from "../../../../../compiler/loop/builder.ts";
import { Layout } from "../../step.ts";
import { deepestPanel, keyBlock, type PanelShape, Panels } from "../panels.ts";
import { scratchArrays, stagedRow } from "../scratch.ts";
import { mostTileRows, sharedBuffers, sharedCursors, sharedDTypes, sharedSizes } from "../shape.ts";

const gradientNames = ["ofQuery", "ofKey", "ofValue"] as const;
const ownBuffers = ["output", "peak", "share", "upstream", ...gradientNames] as const;

/** The size that is named as a gradient is 1 if that is wanted. */
const sizes = [
  ...sharedSizes,
  "tileHeads",
  "partRows",
  "partKeys",
  "parts",
  "wave",
  ...gradientNames,
] as const;

/** `keyNumber` counts the keys of the batch that come before the tile's head. */
export const backwardLayout = new Layout({
  sizes,
  buffers: [...sharedBuffers, ...ownBuffers],
  cursors: [...sharedCursors, "part", "keyNumber"],
});

export type Gradient = (typeof gradientNames)[number];

type Scratch =
  | Gradient
  | "means"
  | "weights"
  | "slopes"
  | "factors"
  | "keys"
  | "values"
  | "spare"
  | "outputs"
  | "queries"
  | "queryRows"
  | "upstreams"
  | "upstreamRows";

export class Work {
  readonly args: Record<(typeof sizes)[number], Expr>;
  readonly starts: Record<(typeof sharedBuffers | typeof ownBuffers)[number], Pointer>;
  readonly panels: Panels;
  readonly scratch: Record<Scratch, Pointer>;

  constructor(
    readonly code: LoopBuilder,
    readonly shape: PanelShape,
  ) {
    const real = "float32";
    this.args = backwardLayout.sizes(code);
    this.starts = backwardLayout.pointers(code, {
      ...sharedDTypes(shape),
      ...{ output: real, peak: real, share: real, upstream: real },
      ...{ ofQuery: real, ofKey: real, ofValue: real },
    });
    this.panels = new Panels(code, shape, this.args);
    const { width } = this.panels;
    const [scores, block] = [keyBlock * width, keyBlock * stagedRow];
    const [panel, strip] = [deepestPanel * width, deepestPanel * mostTileRows];
    this.scratch = scratchArrays(code, {
      ...{
        means: mostTileRows,
        weights: scores,
        slopes: scores,
        factors: scores,
        spare: panel,
        outputs: panel,
      },
      ...{ keys: block, values: block, ofKey: block, ofValue: block, ofQuery: strip },
      ...{ queries: strip, queryRows: strip, upstreams: strip, upstreamRows: strip },
    });
  }

  ifWanted(name: Gradient, body: (columns: Expr) => void): void {
    const { code, args } = this;
    code.if(args[name].ne(0), () => body(name === "ofValue" ? args.valueDepth : args.depth));
  }
}
