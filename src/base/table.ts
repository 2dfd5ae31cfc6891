/** A wider cell pushes only its own row out of line. */
const WIDEST_COLUMN = 40;

/** Users' text on one line, with nothing in it that a terminal would obey. */
export function shown(text: string): string {
  const escaped = (character: string) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
  return text.replaceAll('\n', '\\n').replace(/[\p{Cc}\u2028-\u202e\u2066-\u2069]/gu, escaped);
}

export function table(rows: (string | number | null | undefined)[][]): string {
  const cells = rows.map((row) => row.map((cell) => shown(String(cell ?? '-'))));
  const widths = (cells[0] ?? []).map((_, column) =>
    cells.reduce(
      (most, { [column]: cell = '' }) => (cell.length > WIDEST_COLUMN ? most : Math.max(most, cell.length)),
      0,
    ),
  );
  const line = (row: string[]) => row.map((cell, column) => cell.padEnd(widths[column] ?? 0)).join('  ');
  return cells.map((row) => line(row).trimEnd()).join('\n');
}

const MOST_NAMED = 10;

export function someOf(names: string[]): string {
  const more = names.length > MOST_NAMED ? `, and ${names.length - MOST_NAMED} more` : '';
  return names.slice(0, MOST_NAMED).map(shown).join(', ') + more || 'none';
}
