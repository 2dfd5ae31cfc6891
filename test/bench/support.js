import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { cpus } from 'node:os';
import { join } from 'node:path';
import { BIN, makeWorld, write } from '../support/world.js';

export const median = (values) => values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)];

/** Runs `work` with a function that makes worlds, and removes them afterwards. */
export async function withWorlds(work) {
  const undo = [];
  const t = { teardown: (step) => undo.unshift(step) };
  try {
    return await work((options) => makeWorld(t, options), t);
  } finally {
    for (const step of undo) await step();
  }
}

/** An executor that reads its payload and does nothing. */
export function noOpExecutor(world) {
  return write(join(world.root, 'agor', 'no-op.js'), "require('node:fs').readFileSync(0);\n");
}

/** A function that runs a program to its end, in the world's bare environment. */
export function runner(world, argv, payload) {
  return async () => {
    const child = spawn(argv[0], argv.slice(1), {
      cwd: world.root,
      env: world.env,
      stdio: ['pipe', 'ignore', 'ignore'],
    });
    child.stdin.on('error', () => {}).end(payload && JSON.stringify(payload));
    const [code] = await once(child, 'exit');
    if (code !== 0) throw new Error(`${argv.join(' ')} exited ${code}`);
  };
}

export function launcher(world, payload, ...args) {
  return runner(world, [process.execPath, BIN, ...args], payload);
}

/** The median time of each, in ms. They take turns, so that a change in the host's load falls on all. */
export async function race(rounds, ...runners) {
  const times = runners.map(() => []);
  for (let round = -2; round < rounds; round++) {
    for (const [index, run] of runners.entries()) {
      const start = performance.now();
      await run();
      if (round >= 0) times[index].push(performance.now() - start);
    }
  }
  return times.map(median);
}

export function ratio(measure, most, ours, base) {
  const result = `${(ours / base).toFixed(2)}x (${ours.toFixed(0)} ms against ${base.toFixed(0)} ms)`;
  if (most === undefined) return { measure, target: 'none', result };
  return { measure, target: `at most ${most}x`, result, ok: ours <= most * base };
}

/** Prints each measure's rows as a table, and sets the exit code if a target is missed. */
export async function report(measures) {
  console.log(`Node ${process.versions.node} on ${cpus().length} x ${cpus()[0].model}\n`);
  console.log('| Measure | Target | Result | Met |\n| --- | --- | --- | --- |');
  for (const next of measures) {
    for (const { measure, target, result, ok } of await next()) {
      console.log(`| ${measure} | ${target} | ${result} | ${ok === undefined ? '' : ok ? 'yes' : 'NO'} |`);
      if (ok === false) process.exitCode = 1;
    }
  }
}
