import { Transform } from 'node:stream';
import type { AnswerFilter } from '../../net/upgrade.ts';

/* A server may say a key back, as in an error. Stars of the same length take its place, so that no length changes. */

/** A shorter value may well be a word that a download holds, as the password "postgres" is. */
const SHORTEST_MASKED = 16;
/** What could be the start of a key is held this long for the rest, if it is too short to tell anything. */
const HOLD_MS = 200;
const HARMLESS_BYTES = 4;

export function maskText(text: string, values: string[]): string {
  return values.reduce((rest, value) => rest.replaceAll(value, '*'.repeat(value.length)), text);
}

function startAtEnd(data: Buffer, value: Buffer): number {
  for (
    let at = data.indexOf(value[0] ?? 0, Math.max(0, data.length - value.length + 1));
    at >= 0;
    at = data.indexOf(value[0] ?? 0, at + 1)
  ) {
    if (data.subarray(at).equals(value.subarray(0, data.length - at))) return at;
  }
  return data.length;
}

export function maskStream(values: string[]): Transform {
  const wanted = values.map((value) => Buffer.from(value));
  let held: Buffer = Buffer.alloc(0);
  let timer: NodeJS.Timeout | undefined;
  const release = (stream: Transform) => {
    clearTimeout(timer);
    if (held.length > 0) stream.push(held);
    held = Buffer.alloc(0);
  };
  return new Transform({
    transform(chunk: Buffer, _encoding, done) {
      clearTimeout(timer);
      const data = Buffer.concat([held, chunk]);
      for (const value of wanted) {
        for (let at = data.indexOf(value); at >= 0; at = data.indexOf(value, at + 1))
          data.fill('*', at, at + value.length);
      }
      const end = Math.min(data.length, ...wanted.map((value) => startAtEnd(data, value)));
      held = data.subarray(end);
      if (held.length > 0 && held.length <= HARMLESS_BYTES) timer = setTimeout(() => release(this), HOLD_MS);
      done(null, end > 0 ? data.subarray(0, end) : undefined);
    },
    flush(done) {
      release(this);
      done();
    },
  });
}

/** This guards against accidents only, since a server can send a key in any form. An encoded body passes as it is. */
export function maskAnswers(keys: string[]): AnswerFilter {
  const values = [...new Set(keys)].filter((key) => key.length >= SHORTEST_MASKED);
  const text = (plain: string) => maskText(plain, values);
  return {
    text,
    headers: (headers) => Object.fromEntries(Object.entries(headers).map(([name, list]) => [name, list?.map(text)])),
    streams: ({ headers }) => (/^(identity)?$/i.test(headers['content-encoding'] ?? '') ? [maskStream(values)] : []),
  };
}
