import { KIB } from '../../base/files.ts';
import { isMapping } from '../../base/json.ts';

const PIECE = 64 * KIB;

function* piecesOf(value: unknown): Generator<string> {
  if (typeof value === 'string' && value.length > PIECE) {
    yield '"';
    // The halves of a character that is cut here are written as escapes, which read as that character again.
    for (let at = 0; at < value.length; at += PIECE) yield JSON.stringify(value.slice(at, at + PIECE)).slice(1, -1);
    yield '"';
  } else if (Array.isArray(value)) {
    yield '[';
    for (const [index, item] of value.entries()) {
      if (index > 0) yield ',';
      yield* piecesOf(item);
    }
    yield ']';
  } else if (isMapping(value)) {
    yield '{';
    const entries = Object.entries(value).filter(([, inner]) => inner !== undefined);
    for (const [index, [key, inner]] of entries.entries()) {
      yield `${index > 0 ? ',' : ''}${JSON.stringify(key)}:`;
      yield* piecesOf(inner);
    }
    yield '}';
  } else {
    yield JSON.stringify(value ?? null);
  }
}

/** The JSON of `value`, in small pieces. In one piece it takes five times its size on the way to bytes. */
export function* encode(value: unknown): Generator<string> {
  let text = '';
  for (const piece of piecesOf(value)) {
    text += piece;
    if (text.length < PIECE) continue;
    yield text;
    text = '';
  }
  yield text;
}
