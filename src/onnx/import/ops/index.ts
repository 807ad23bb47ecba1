/** The importer of each ONNX op, by its name with its domain. */

import type { Importer, Importers } from "../record.ts";
import { activations } from "./activations.ts";
import { attention } from "./attention.ts";
import { control } from "./control.ts";
import { convolution } from "./convolution.ts";
import { creation } from "./creation.ts";
import { elementwise } from "./elementwise.ts";
import { images } from "./images.ts";
import { indexing } from "./indexing.ts";
import { losses } from "./losses.ts";
import { microsoft } from "./microsoft.ts";
import { normalization } from "./normalization.ts";
import { pooling } from "./pooling.ts";
import { products } from "./products.ts";
import { quantization } from "./quantization.ts";
import { recurrent } from "./recurrent.ts";
import { reductions } from "./reductions.ts";
import { sequences } from "./sequences.ts";
import { shapes } from "./shapes.ts";
import { signals } from "./signals.ts";

const families: readonly Importers[] = [
  ...[
    elementwise,
    activations,
    reductions,
    creation,
    shapes,
    indexing,
    products,
    convolution,
    pooling,
    images,
  ],
  ...[
    normalization,
    attention,
    recurrent,
    losses,
    signals,
    quantization,
    sequences,
    control,
    microsoft,
  ],
];

const table = new Map(families.flatMap((family) => Object.entries(family)));

export const importerOf = (op: string): Importer | undefined => table.get(op);
