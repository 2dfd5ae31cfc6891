import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { constants } from 'node:os';
import { join } from 'node:path';
import { identify } from './state.js';

const PROGRAM = join(import.meta.dirname, 'backend.cjs');

/** Like acq, runs the backend as a child in the same process group, on the same stdio, and forwards no signal. */
export async function runBackend({ state, backend, early }, job) {
  const child = spawn(process.execPath, [PROGRAM, state.dir], { stdio: ['inherit', 'inherit', 'inherit', 'pipe'] });
  const identity = identify(child.pid);
  if (identity) state.append('processes', identity);
  child.stdio[3].on('error', () => {}).end(JSON.stringify({ backend, early, ...job }));
  const [code, signal] = await once(child, 'exit');
  return code ?? 128 + constants.signals[signal];
}
