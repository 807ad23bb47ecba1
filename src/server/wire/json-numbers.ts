/** Numbers that other languages write in JSON, and that `JSON.parse` would refuse or round. */

const notFinite = "-?Infinity|NaN";
const longInteger = "(?<![\\w.+-])-?[1-9]\\d{15,}(?![\\d.eE])";

/** Puts each match outside a string in quotes, which is how this server spells such a number. */
function quoting(numbers: string): (json: string) => string {
  const [any, tokens] = [new RegExp(numbers), new RegExp(`\\\\.|"|${numbers}`, "g")];
  return (json) => {
    if (!any.test(json)) return json;
    let [quoted, copied, isInString] = ["", 0, false];
    for (const { 0: token, index } of json.matchAll(tokens)) {
      if (token === '"') isInString = !isInString;
      else if (!isInString && token[0] !== "\\") {
        // Valid JSON has a comma between any two, and `requireModestJson` has counted those.
        if (copied > 0 && !json.slice(copied, index).includes(",")) break;
        quoted += `${json.slice(copied, index)}"${token}"`;
        copied = index + token.length;
      }
    }
    return quoted + json.slice(copied);
  };
}

export const quoteNotFinite = quoting(notFinite);

/** For a body that gives each value's dtype. Elsewhere, 20 digits may be how JavaScript wrote a float. */
export const quoteInexact = quoting(`${notFinite}|${longInteger}`);
