/** Ops and layers for neural nets. Channels come last. */

export * from "./nn/attention.ts";
export * from "./nn/convolutions.ts";
export { Dropout, dropout, Embedding, Linear } from "./nn/layers.ts";
export { buffer, Module, Sequential } from "./nn/module.ts";
export * from "./nn/norms.ts";
export * from "./nn/recurrent.ts";
export * from "./ops/nn.ts";
