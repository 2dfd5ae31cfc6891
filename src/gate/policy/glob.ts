const PIECES = /\*+|\?|\[!?[^\]]+\]|\{[^{}]*,[^{}]*\}|\\?./gsu;

function translate(glob: string, separator: boolean): string {
  const one = separator ? '[^/]' : '.';
  return glob.replace(PIECES, (piece, at: number) => {
    if (piece.startsWith('*')) {
      const isSegment = piece === '**' && (glob[at - 1] ?? '/') === '/' && (glob[at + 2] ?? '/') === '/';
      return isSegment ? '.*' : `${one}*`;
    }
    if (piece === '?') return one;
    if (/^\[.+\]$/s.test(piece))
      return `(?=${one})[${piece.slice(1, -1).replace(/[\\^]/g, '\\$&').replace(/^!/, '^')}]`;
    if (/^\{.+\}$/s.test(piece)) {
      const choices = piece.slice(1, -1).split(',');
      return `(?:${choices.map((choice) => translate(choice, separator)).join('|')})`;
    }
    if ('[]{}'.includes(piece)) throw new Error(`a stray ${piece}`);
    return piece.replace(/^\\(?=.)/s, '').replace(/[$()*+.?[\\\]^{|}]/, '\\$&');
  });
}

/**
 * OpenShell's path globs: `*` and `?` stay within a segment, and `**` crosses segments only as a whole one.
 * Libraries for file names differ on dots, on `!` and on whether `/a/**` matches `/a`. Throws if it is malformed.
 */
export function pathGlob(glob: string): RegExp {
  return new RegExp(`^${translate(glob, true)}$`, 'su');
}

/** A glob whose `*` matches slashes too. */
export function textGlob(glob: string): RegExp {
  return new RegExp(`^${translate(glob, false)}$`, 'su');
}

/** Rewrites a text glob for OpenShell's queries, where `*` and `?` stop at a dot. */
export function acrossDots(glob: string): string {
  return glob.replace(PIECES, (piece) => {
    if (piece.startsWith('*')) return '**';
    if (piece === '?') return '{?,.}';
    return /^\{.+\}$/s.test(piece) ? `{${piece.slice(1, -1).split(',').map(acrossDots).join(',')}}` : piece;
  });
}

/** Some text that the glob is likely to match. */
export function exampleOf(glob: string): string {
  return glob.replace(PIECES, (piece) => {
    if (/^[*?]|^\[!/.test(piece)) return '_';
    return /^\[(.)|^\{([^,]*)/s.exec(piece)?.slice(1).join('') ?? piece;
  });
}
