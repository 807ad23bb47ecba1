/**
 * Sizes that a plan leaves open: polynomials over symbols and floored quotients. They are kept in a
 * normal form and interned, so `===` means that two sizes are equal whatever the symbols are.
 */

/** A size while a graph is lowered and planned. In a shape, an expression is always 2 or more. */
export type Dim = number | SizeExpr;

type Atom = { readonly symbol: number } | { readonly dividend: Dim; readonly divisor: Dim };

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
    this.hint = symbols.example.of(this);
  }

  toString(): string {
    return `$${this.id}`;
  }

  toJSON(): string {
    return this.toString();
  }
}

/** Values for the symbols. */
export class Binding {
  private readonly known: number[] = [];

  constructor(private readonly values: readonly number[]) {}

  readonly of = (size: Dim): number => {
    if (typeof size === "number") return size;
    this.known[size.id] ??= size.terms.reduce(
      (sum, [coefficient, atoms]) =>
        sum +
        atoms.reduce((product, at) => product * this.ofAtom(size.symbols.atoms[at]), coefficient),
      0,
    );
    return this.known[size.id];
  };

  meets({ size, is }: Guard): boolean {
    return is === "zero" ? this.of(size) === 0 : this.of(size) >= 0;
  }

  private ofAtom(atom: Atom): number {
    if ("symbol" in atom) return this.values[atom.symbol];
    return Math.floor(this.of(atom.dividend) / this.of(atom.divisor));
  }
}

function byDegree([, a]: Term, [, b]: Term): number {
  return b.length - a.length || a.reduce((order, atom, at) => order || atom - b[at], 0);
}

/** One plan's symbols, with the expressions over them and the guards that lowering has needed. */
export class Symbols {
  readonly atoms: Atom[];
  readonly example: Binding;
  readonly guards = new Map<string, Guard>();
  private readonly interned = new Map<string, SizeExpr>();
  private readonly quotients = new Map<string, number>();

  constructor(hints: readonly number[]) {
    this.atoms = hints.map((_, symbol) => ({ symbol }));
    this.example = new Binding(hints);
  }

  symbol(index: number): Dim {
    return this.sum([[1, [index]]]);
  }

  quotient(dividend: Dim, divisor: Dim): Dim {
    const key = `${dividend}/${divisor}`;
    const atom = this.quotients.get(key) ?? this.atoms.push({ dividend, divisor }) - 1;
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
    const made = this.interned.get(key) ?? new SizeExpr(this, this.interned.size, terms);
    this.interned.set(key, made);
    return made;
  }

  guard(size: SizeExpr, is: Guard["is"]): void {
    this.guards.set(`${size.id} ${is}`, { size, is });
  }

  /** The indices of the symbols that a size depends on. */
  within(size: Dim): number[] {
    return termsOf(size)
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
