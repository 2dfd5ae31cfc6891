/*
 * Loading the YAML library and warming it up takes half as long as starting Node, on every launch. So the plainest
 * files, which most are, are read here. Anything else, and every mistake, is left to the library.
 */

const WORD = String.raw`[\w/~.][\w/~.@+=*-]*(?::[\w/~.@+=*-]+)*`;
const SCALAR = String.raw`${WORD}|"[\w/~.@+=*: -]*"|'[\w/~.@+=*: -]*'`;
const COMMENT = '(?: +#.*| *)$';
const BLANK = /^ *(#.*)?$/;
const ENTRY = new RegExp(
  String.raw`^([a-z][a-z-]*):(?: +(?:(${SCALAR})|\[ *((?:${SCALAR})(?: *, *(?:${SCALAR}))*) *\]))?${COMMENT}`,
);
const ITEM = new RegExp(`^( *)- +(${SCALAR})${COMMENT}`);

function unquote(scalar: string): string {
  return /^["']/.test(scalar) ? scalar.slice(1, -1) : scalar;
}

/** `key: value`, `key: [a, b]` and lists of `- item` lines, with every scalar as text. Undefined for any other YAML. */
export function parsePlainYaml(text: string): Record<string, string | string[]> | undefined {
  const mapping = new Map<string, string | string[]>();
  let open: { key: string; items: string[]; indent?: string } | undefined;
  for (const line of text.split(/\r?\n/).filter((candidate) => !BLANK.test(candidate))) {
    const [, key, value, list] = ENTRY.exec(line) ?? [];
    const [, indent, item] = ITEM.exec(line) ?? [];
    if (key !== undefined && !mapping.has(key)) {
      mapping.set(key, list?.split(',').map((piece) => unquote(piece.trim())) ?? unquote(value ?? ''));
      open = value === undefined && list === undefined ? { key, items: [] } : undefined;
    } else if (item !== undefined && open && (open.indent ?? indent) === indent) {
      open = { key: open.key, items: [...open.items, unquote(item)], indent };
      mapping.set(open.key, open.items);
    } else {
      return undefined;
    }
  }
  return Object.fromEntries(mapping);
}
