/**
 * Sizes that a plan leaves open: polynomials over symbols and floored quotients. They are kept in a
 * normal form and interned, so `===` means that two sizes are equal whatever the symbols are.
 */

/** A size while a graph is lowered and planned. In a shape, an expression is always 2 or more. */
export type Dim = number | SizeExpr;

type Atom =
  | { readonly symbol: number }
  | { readonly dividend: readonly Term[]; readonly divisor: readonly Term[] };

/** A coefficient, and the ascending indices of the atoms that it multiplies. */
export type Term = readonly [coefficient: number, atoms: readonly number[]];

/** A condition that a plan relies on. */
export interface Guard {
  readonly size: SizeExpr;
  readonly is: "zero" | "nonNegative";
}

export class SizeExpr {
  /** Its value at the sizes that the plan is being made for. */
  readonly hint: number;

  constructor(
    readonly symbols: Symbols,
    readonly id: number,
    /** The highest degree comes first. */
    readonly terms: readonly Term[],
  ) {
    this.hint = symbols.example.at(refOf(this));
  }

  toString(): string {
    return `$${this.id}`;
  }

  toJSON(): string {
    return this.toString();
  }
}

/** Expressions as plain data, by their ids. */
export interface SizeTable {
  readonly atoms: readonly Atom[];
  readonly expressions: readonly (readonly Term[])[];
}

/** A size as one number: itself, or if negative an expression of a table. */
export type SizeRef = number;

export const refOf = (size: Dim): SizeRef => (typeof size === "number" ? size : -1 - size.id);

/** Values for the symbols. */
export class Binding {
  readonly isEmpty: boolean;
  private readonly known: number[] = [];

  constructor(
    private readonly table: SizeTable,
    private readonly values: readonly number[],
  ) {
    this.isEmpty = values.length === 0;
  }

  readonly at = (size: SizeRef): number => {
    if (size >= 0) return size;
    this.known[-1 - size] ??= this.sum(this.table.expressions[-1 - size]);
    return this.known[-1 - size];
  };

  private sum(terms: readonly Term[]): number {
    return terms.reduce(
      (sum, [coefficient, atoms]) =>
        sum + atoms.reduce((product, at) => product * this.atom(at), coefficient),
      0,
    );
  }

  private atom(at: number): number {
    const atom = this.table.atoms[at];
    if ("symbol" in atom) return this.values[atom.symbol];
    return Math.floor(this.sum(atom.dividend) / this.sum(atom.divisor));
  }
}

function byDegree([, a]: Term, [, b]: Term): number {
  return b.length - a.length || a.reduce((order, atom, at) => order || atom - b[at], 0);
}

/** One plan's symbols, with the expressions over them and the guards that lowering has needed. */
export class Symbols implements SizeTable {
  readonly atoms: Atom[];
  readonly expressions: (readonly Term[])[] = [];
  readonly example: Binding;
  readonly guards = new Map<string, Guard>();
  private readonly interned = new Map<string, SizeExpr>();
  private readonly quotients = new Map<string, number>();

  constructor(hints: readonly number[]) {
    this.atoms = hints.map((_, symbol) => ({ symbol }));
    this.example = new Binding(this, hints);
  }

  symbol(index: number): Dim {
    return this.sum([[1, [index]]]);
  }

  quotient(dividend: Dim, divisor: Dim): Dim {
    const key = `${dividend}/${divisor}`;
    const atom =
      this.quotients.get(key) ??
      this.atoms.push({ dividend: termsOf(dividend), divisor: termsOf(divisor) }) - 1;
    this.quotients.set(key, atom);
    return this.sum([[1, [atom]]]);
  }

  sum(given: readonly Term[]): Dim {
    const terms: Term[] = [];
    for (const term of given.toSorted(byDegree)) {
      const last = terms.at(-1);
      const earlier = last && byDegree(last, term) === 0 ? (terms.pop() as Term)[0] : 0;
      if (earlier + term[0] !== 0) terms.push([earlier + term[0], term[1]]);
    }
    if (terms.length === 0 || terms[0][1].length === 0) return terms[0]?.[0] ?? 0;
    const key = terms.join(" ");
    const made =
      this.interned.get(key) ?? new SizeExpr(this, this.expressions.push(terms) - 1, terms);
    this.interned.set(key, made);
    return made;
  }

  guard(size: SizeExpr, is: Guard["is"]): void {
    this.guards.set(`${size.id} ${is}`, { size, is });
  }

  /** The indices of the symbols that a size depends on. */
  within(terms: readonly Term[]): number[] {
    return terms
      .flatMap(([, atoms]) => atoms.map((at) => this.atoms[at]))
      .flatMap((atom) =>
        "symbol" in atom
          ? [atom.symbol]
          : [...this.within(atom.dividend), ...this.within(atom.divisor)],
      );
  }
}

export const termsOf = (size: Dim): readonly Term[] =>
  typeof size === "number" ? [[size, []]] : size.terms;

export const hintOf = (size: Dim): number => (typeof size === "number" ? size : size.hint);

export const isNumber = (size: Dim): size is number => typeof size === "number";
