import { once } from 'node:events';
import { PassThrough, Writable } from 'node:stream';
import t from 'tap';
import { importSource } from '../support/source.js';

const { relayTo } = await importSource('base/relay.ts');

t.test('late output reaches a reader that keeps up, and never waits for one that does not', async (t) => {
  const taken = [];
  const target = new Writable({
    highWaterMark: 8,
    write(chunk, _, done) {
      taken.push(String(chunk));
      if (taken.length === 1) done();
    },
  });
  const source = new PassThrough();
  relayTo(target, undefined, Promise.resolve())(source);
  for (const text of ['late', 'it stalls here', 'dropped']) {
    await new Promise(setImmediate);
    source.write(text);
  }
  await once(source.end(), 'end');
  t.same([taken, target.writableLength], [['late', 'it stalls here'], 14]);
});
