// The process that plays msb or sbx for one create or exec. Its job arrives on descriptor 3.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { strike } from './faults.js';
import { Failure, openState } from './state.js';
import { execClient } from './vm/exec-client.js';
import { boot, defineMachine } from './vm/machine.js';
import { invalidMsbRule } from './vm/ports.js';

const NAMES = { msb: /^[A-Za-z0-9][A-Za-z0-9._-]{0,127}$/, sbx: /^[A-Za-z0-9][A-Za-z0-9.+-]*$/ };
const state = openState(process.argv[2]);
const { backend, early, exec, record, spec } = JSON.parse(readFileSync(3, 'utf8'));

function check({ name, mounts, rules }) {
  if (!NAMES[backend].test(name)) throw new Failure(`invalid sandbox name '${name}'`);
  if (backend !== 'msb') return;
  const mount = mounts.find(({ path }) => /[:,;]/.test(path));
  if (mount) throw new Failure(`a volume path may not hold ':', ',' or ';': ${mount.path}`);
  const rule = invalidMsbRule(rules);
  if (rule) throw new Failure(`invalid rule ${rule}: a single-label name is neither a group nor a domain`);
}

async function create() {
  check(record);
  const folder = join(state.machines(backend), record.name);
  if (!defineMachine(folder, spec)) throw new Failure(`a sandbox named ${record.name} already exists`);
  state.append('created', record);
  if (new Set(spec.mounts.map(({ path }) => path)).size < spec.mounts.length) {
    throw new Failure('guest init failed: a path is mounted twice');
  }
  await boot(folder);
  return 0;
}

async function main() {
  try {
    if (early) await strike(state, early.step, early.fault);
    process.exitCode = await (exec ? execClient(backend, state.machines(backend), exec) : create());
  } catch (error) {
    console.error(`${backend}: ${error.message}`);
    process.exitCode = 1;
  }
}

main();
