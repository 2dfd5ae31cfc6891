export function quoteWord(word: string): string {
  return /^[\w@%+:,./-][\w@%+=:,./-]*$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`;
}

export function quoteWords(words: readonly string[]): string {
  return words.map(quoteWord).join(' ');
}

/** Splits a command into words as `sh` would, but expands nothing. Undefined if a quote is left open. */
export function splitWords(command: string): string[] | undefined {
  const words: string[] = [];
  let word: string | undefined;
  let read = 0;
  const pieces = /([ \t\n]+|\\\n)|'([^']*)'|"((?:[^"\\]|\\.)*)"|\\(.)|([^ \t\n'"\\]+)/gsy;
  for (const [piece, space, single, double, escaped, bare] of command.matchAll(pieces)) {
    read += piece.length;
    if (space === undefined) {
      word = (word ?? '') + (single ?? double?.replace(/\\(["\\$`])/g, '$1') ?? escaped ?? bare);
    } else if (word !== undefined && space !== '\\\n') {
      words.push(word);
      word = undefined;
    }
  }
  if (read < command.length) return undefined;
  return word === undefined ? words : [...words, word];
}
