/**
 * The programs for graphs of one form. The first has numbers for sizes. Once a size has been seen to
 * change, the next program leaves it open, and serves all the sizes that meet its guards.
 */

import type { Binding } from "../ir/sizes/expression.ts";
import { bindingFor, bytesOfProgram, isOpen, type Program } from "./program.ts";

/** Of sizes that no program served, and of programs. */
const [mostExamples, mostPrograms] = [8, 16];
/** After so many tries in a row that left nothing open, it is tried only now and then. */
const [mostFailures, retryEvery] = [3, 32];

export class Family {
  private examples: Float64Array[];
  private failures = 0;

  /** `programs` were made earlier, perhaps by another process. */
  constructor(public programs: readonly Program[] = []) {
    this.examples = programs.flatMap((program) => (isOpen(program) ? [] : [program.dims]));
  }

  get bytes(): number {
    const ofExamples = this.examples.reduce((sum, { byteLength }) => sum + byteLength, 1);
    return this.programs.reduce((sum, program) => sum + bytesOfProgram(program), ofExamples);
  }

  find(sizes: Float64Array): [Program, Binding] | undefined {
    for (const program of this.programs) {
      const binding = bindingFor(program, sizes);
      if (binding) return [program, binding];
    }
    return undefined;
  }

  /** For each size, a symbol if it has changed. Sizes that have always been equal get one. */
  guessSymbols(sizes: Float64Array): Int32Array | undefined {
    const { examples, failures } = this;
    if (examples.length === 0 || (failures >= mostFailures && failures % retryEvery !== 0))
      return undefined;
    const symbols = new Map<string, number>();
    return Int32Array.from(sizes, (size, at) => {
      if (size < 2 || examples.every((example) => example[at] === size)) return -1;
      const history = `${size} ${examples.map((example) => example[at])}`;
      return symbols.get(history) ?? symbols.set(history, symbols.size).size - 1;
    });
  }

  add(program: Program, sizes: Float64Array): void {
    this.failures = isOpen(program) ? 0 : this.failures + Math.min(1, this.examples.length);
    this.examples = [...this.examples.slice(1 - mostExamples), sizes];
    this.programs = [...this.programs.slice(1 - mostPrograms), program];
  }
}
