/** Edits between two words, where swapping two neighbours counts as one. */
function distance(a: string, b: string): number {
  const rows = [Array.from({ length: b.length + 1 }, (_, j) => j)];
  const at = (i: number, j: number) => rows[i]?.[j] ?? Number.POSITIVE_INFINITY;
  for (let i = 1; i <= a.length; i++) {
    const row = [i];
    rows.push(row);
    for (let j = 1; j <= b.length; j++) {
      const swap = a[i - 1] === b[j - 2] && a[i - 2] === b[j - 1] ? at(i - 2, j - 2) + 1 : Number.POSITIVE_INFINITY;
      row.push(Math.min(at(i - 1, j) + 1, at(i, j - 1) + 1, at(i - 1, j - 1) + Number(a[i - 1] !== b[j - 1]), swap));
    }
  }
  return at(a.length, b.length);
}

/** The known word that takes the fewest edits to reach, if there are at most `most`. */
export function nearest(word: string, known: string[], most = Number.POSITIVE_INFINITY): string | undefined {
  const typed = word.toLowerCase().slice(0, 64);
  const ranked = known
    .map((candidate) => ({ candidate, edits: distance(typed, candidate) }))
    .sort((a, b) => a.edits - b.edits);
  return ranked.find(({ edits }) => edits <= most)?.candidate;
}

/** The known word that this one is likely a slip for, or the start of. */
export function closeTo(word: string, known: string[]): string | undefined {
  const begun = word.length >= 4 ? known.find((candidate) => candidate.startsWith(word)) : undefined;
  return nearest(word, known, Math.floor(word.length / 3)) ?? begun;
}
