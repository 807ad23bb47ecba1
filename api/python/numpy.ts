/** What the Python client adds to the op table so that NumPy's habits work. */

/** NumPy's name for each of these is another name of ours. */
export const aliases: Readonly<Record<string, string>> = {
  absolute: "abs",
  amax: "max",
  amin: "min",
  arccos: "acos",
  arccosh: "acosh",
  arcsin: "asin",
  arcsinh: "asinh",
  arctan: "atan",
  arctan2: "atan2",
  arctanh: "atanh",
  bitwise_not: "bitwise_invert",
  concatenate: "concat",
  conjugate: "conj",
  invert: "bitwise_invert",
  left_shift: "bitwise_left_shift",
  mod: "remainder",
  power: "pow",
  right_shift: "bitwise_right_shift",
  rint: "round",
  true_divide: "divide",
};

/** `_numpy_names.py` has a function for each of these ops, which takes more forms of arguments. */
export const wrapped: readonly string[] = ["histogram", "round", "split", "squeeze", "where"];

/** The ops that are also methods of a tensor. `_methods.py` has those that take other arguments. */
export const methods: readonly string[] =
  "all any argmax argmin argsort conj max mean min prod std sum var".split(" ");

const families: [ops: RegExp, names: string[]][] = [
  [/^(sum|prod)$/, ["axis", "dtype"]],
  [/^(empty|full|ones|zeros)(_like)?$/, ["dtype"]],
  [/^(eye|tril|triu)$/, ["k"]],
  [/^diag$/, ["k"]],
  [/^around$/, ["decimals"]],
  [/^isclose$/, ["rtol", "atol", "equal_nan"]],
  [/^interp$/, ["left", "right"]],
  [/^average$/, ["axis", "weights"]],
  [/^(bincount|bin_counts)$/, ["weights"]],
  [/^(cov|corrcoef)$/, ["y"]],
  [/^tensordot$/, ["axes"]],
  [/^i?[hr]?fft$/, ["n", "axis", "norm"]],
  [/^i?r?fftn$/, ["s", "axes", "norm"]],
  [/^i?fftshift$/, ["axes"]],
  [/^r?fftfreq$/, ["d"]],
  [/^qr$/, ["mode"]],
  [/^svd$/, ["full_matrices"]],
  // Other libraries have something else in the place of their axis.
  [/^(cross|one_hot|scatter|vecdot|vector_norm)$/, []],
];

/** The parameters that the standard takes by keyword and NumPy by position too, in NumPy's order. */
export const alsoByPosition = (op: string): readonly string[] =>
  families.find(([ops]) => ops.test(op))?.[1] ?? ["axis"];

/** NumPy's keyword for an attr. Both work. */
export const synonyms: Readonly<Record<string, string>> = { correction: "ddof" };
