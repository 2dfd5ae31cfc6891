import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { BIN, read, write } from '../support/world.js';
import { withWorlds } from './support.js';

const GIB = 1024 ** 3;
/** When the collector happens to run moves the peak by about this much. */
const NOISE_MB = 5;

function attempt(path) {
  try {
    return read(path);
  } catch {
    return '';
  }
}

/** The process and its descendants, down to but not including the executor. */
export function wrapperProcesses(pid) {
  if (attempt(`/proc/${pid}/comm`).startsWith('chatty')) return [];
  const children = attempt(`/proc/${pid}/task/${pid}/children`).split(' ').filter(Boolean);
  return [pid, ...children.flatMap(wrapperProcesses)];
}

/** In MB. Pss counts a page that processes share once in all; Rss counts it once for each. */
export function memoryOf(pids) {
  const rollups = pids.map((pid) => attempt(`/proc/${pid}/smaps_rollup`));
  const total = (name) =>
    rollups.reduce((sum, text) => sum + Number(new RegExp(`^${name}: +(\\d+)`, 'm').exec(text)?.[1] ?? 0), 0) / 1024;
  return { pss: total('Pss'), rss: total('Rss'), processes: pids.length };
}

async function peakWith(world, bytes) {
  const line = 'x'.repeat(99);
  const executor = write(
    join(world.root, 'agor', 'chatty'),
    `#!/bin/sh\ncat >/dev/null; yes ${line} | head -c ${bytes}\n`,
    0o755,
  );
  const child = spawn(process.execPath, [BIN, '--executor', executor], {
    env: world.env,
    stdio: ['pipe', 'pipe', 'inherit'],
  });
  child.stdin.end(JSON.stringify(world.payload()));
  const samples = [];
  let received = 0;
  child.stdout.on('data', (chunk) => {
    received += chunk.length;
  });
  const timer = setInterval(
    () => received > 0 && received < bytes && samples.push(memoryOf(wrapperProcesses(child.pid))),
    50,
  );
  await once(child, 'close');
  clearInterval(timer);
  if (received !== bytes) throw new Error(`${received} of ${bytes} bytes came through`);
  const peak = (name) => Math.max(...samples.map((sample) => sample[name]));
  return { pss: peak('pss'), rss: peak('rss'), processes: peak('processes') };
}

export function measure() {
  return withWorlds(async (makeWorld) => {
    const world = await makeWorld();
    await world.inGuest('true');
    const [one, four] = [await peakWith(world, GIB), await peakWith(world, 4 * GIB)];
    const shown = ({ pss, rss }) => `${pss.toFixed(0)} MB (RSS added up: ${rss.toFixed(0)})`;
    return [
      {
        measure: "processes besides the executor's",
        target: 'at most 7',
        result: one.processes,
        ok: one.processes <= 7,
      },
      {
        measure: 'peak memory of the launcher and its helpers, at 1 GB of output',
        target: 'under 100 MB',
        result: shown(one),
        ok: one.pss < 100,
      },
      {
        measure: 'the same at 4 GB',
        target: `no higher (${NOISE_MB} MB is noise)`,
        result: shown(four),
        ok: four.pss < one.pss + NOISE_MB,
      },
    ];
  });
}
