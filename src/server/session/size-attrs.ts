/** In an attr, `$57` stands for the tensor with that id: an integer, or a vector of them. */

import { attributed, invalid, quote } from "../../core/status.ts";
import { sizesIn, unknownOption } from "../../graph/traced-sizes.ts";
import type { Attrs } from "../../ir/graph.ts";
import { unknownSize } from "../../ops/attrs.ts";
import type { Tensor } from "../../ops/context.ts";
import type { OpRecord } from "../../ops/registry.ts";
import type { Formula } from "../../ops/size-formulas.ts";
import { sizeMarks } from "../../ops/table/with-sizes.ts";
import { isTensorMark } from "../wire/attrs.ts";

export function markedIds(attrs: unknown): number[] {
  const texts = Object.values(Object(attrs))
    .flat(2)
    .filter((value) => typeof value === "string");
  return texts.flatMap((text) => [...text.matchAll(sizeMarks)].map(([, id]) => Number(id)));
}

/** The attrs with marks that number the formulas in place of ids, and those formulas. */
export function withFormulas(
  op: OpRecord,
  attrs: Attrs,
  tensorWith: (id: number) => Tensor,
): [Attrs, Formula<Tensor>[]] {
  const formulas: Formula<Tensor>[] = [];
  const marksFor = (id: string): string | string[] => {
    const tensor = tensorWith(Number(id));
    const marks = sizesIn(tensor).map((formula) => `$${formulas.push(formula) - 1}`);
    return tensor.shape?.length === 0 ? marks[0] : marks;
  };
  const inText = (text: string): string => {
    if (text.includes(`${unknownSize}`)) throw invalid(`cannot read ${quote(text)}`);
    return text.replace(sizeMarks, (_, id) => {
      const mark = marksFor(id);
      if (Array.isArray(mark)) throw invalid("a slice's bound must have rank 0, got a vector");
      return mark;
    });
  };
  const marked = Object.entries(attrs).map(([name, given]) => {
    const { type, holdsSizes } = op.attrs[name] ?? {};
    const visit = (value: unknown): unknown => {
      if (Array.isArray(value)) return value.flatMap(visit);
      if (typeof value === "string" && type?.kind === "string")
        return holdsSizes ? inText(value) : value;
      if (!isTensorMark(value)) return value;
      if (!holdsSizes) throw unknownOption();
      return marksFor(value.slice(1));
    };
    return [name, attributed(`${op.name}: ${name}`, () => visit(given))];
  });
  return formulas.length > 0 ? [Object.fromEntries(marked), formulas] : [attrs, formulas];
}
