import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { PassThrough, Writable } from 'node:stream';
import { runInNewContext } from 'node:vm';
import t from 'tap';
import { importSource } from '../support/source.js';

const { relayTo } = await importSource('base/relay.ts');

const MIB = 1024 * 1024;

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

t.test('a flood leaves few spent chunks behind, and no gc function', async (t) => {
  const flood = spawn('head', ['-c', String(200 * MIB), '/dev/zero'], { stdio: ['ignore', 'pipe', 'inherit'] });
  const before = process.memoryUsage().arrayBuffers;
  let [most, passed] = [0, 0];
  const target = new Writable({
    write(chunk, _, done) {
      passed += chunk.length;
      most = Math.max(most, process.memoryUsage().arrayBuffers - before);
      done();
    },
  });
  relayTo(target)(flood.stdout);
  await once(flood, 'close');
  t.equal(passed, 200 * MIB);
  t.ok(most < 20 * MIB, `${most} bytes at most`);
  t.equal(runInNewContext('typeof gc'), 'undefined');
});
