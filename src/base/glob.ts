const PIECES = /\*+|\?|\[!?[^\]]+\]|\{[^{}]*,[^{}]*\}|\\?./gsu;

/*
 * The text is the guest's. A regular expression would backtrack, for hours with five stars and a long query. So each
 * piece of a glob takes all the positions that the pieces before it can reach, and looks at each one once.
 */

export interface Glob {
  test(text: string): boolean;
}

type Step = (characters: string[], starts: Set<number>) => Set<number>;
type Accepts = (character: string) => boolean;

function one(accepts: Accepts): Step {
  return (characters, starts) => {
    const ends = new Set<number>();
    for (const at of starts) {
      const character = characters[at];
      if (character !== undefined && accepts(character)) ends.add(at + 1);
    }
    return ends;
  };
}

function anyNumber(accepts: Accepts): Step {
  return (characters, starts) => {
    const ends = new Set(starts);
    // The loop also reaches the positions that it adds.
    for (const at of ends) {
      const character = characters[at];
      if (character !== undefined && accepts(character)) ends.add(at + 1);
    }
    return ends;
  };
}

function either(choices: Step[]): Step {
  return (characters, starts) => new Set(choices.flatMap((choice) => [...choice(characters, starts)]));
}

const anything: Accepts = () => true;
const notSlash: Accepts = (character) => character !== '/';

/** `wildcard` says what `*`, `?` and a class may stand for. */
function compilePiece(glob: string, piece: string, at: number, wildcard: Accepts): Step {
  if (piece.startsWith('*')) {
    const isSegment = piece === '**' && (glob[at - 1] ?? '/') === '/' && (glob[at + 2] ?? '/') === '/';
    return anyNumber(isSegment ? anything : wildcard);
  }
  if (piece === '?') return one(wildcard);
  if (/^\[.+\]$/s.test(piece)) {
    const members = new RegExp(`[${piece.slice(1, -1).replace(/[\\^]/g, '\\$&').replace(/^!/, '^')}]`, 'u');
    return one((character) => wildcard(character) && members.test(character));
  }
  if (/^\{.+\}$/s.test(piece)) {
    const choices = piece.slice(1, -1).split(',');
    return either(choices.map((choice) => compile(choice, wildcard)));
  }
  if ('[]{}'.includes(piece)) throw new Error(`a stray ${piece}`);
  const literal = piece.replace(/^\\(?=.)/s, '');
  return one((character) => character === literal);
}

function compile(glob: string, wildcard: Accepts): Step {
  const steps = [...glob.matchAll(PIECES)].map((found) => compilePiece(glob, found[0], found.index, wildcard));
  return (characters, starts) => steps.reduce((reached, step) => step(characters, reached), starts);
}

function matchingWhole(step: Step): Glob {
  return {
    test(text) {
      const characters = [...text];
      return step(characters, new Set([0])).has(characters.length);
    },
  };
}

/**
 * OpenShell's path globs: `*` and `?` stay within a segment, and `**` crosses segments only as a whole one.
 * Libraries for file names differ on dots, on `!` and on whether `/a/**` matches `/a`. Throws if it is malformed.
 */
export function pathGlob(glob: string): Glob {
  return matchingWhole(compile(glob, notSlash));
}

/** A glob whose `*` matches slashes too. */
export function textGlob(glob: string): Glob {
  return matchingWhole(compile(glob, anything));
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
