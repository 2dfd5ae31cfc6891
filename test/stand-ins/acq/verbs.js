import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { create } from './create.js';
import { strike } from './faults.js';
import { parseSpec } from './kit-spec.js';
import { runBackend } from './run-backend.js';
import { secretHas, secretLs, secretRm, secretSet } from './secret-verbs.js';
import { Failure, readIfThere } from './state.js';
import { listMachines, machineExists, readSpec, removeMachine, runInGuest, stopMachine } from './vm/machine.js';

function find({ state, backend }, name) {
  if (!name) throw new Failure('a sandbox name is needed');
  const parent = state.machines(backend);
  if (!listMachines(parent).includes(name)) throw new Failure(`no sandbox named ${name}`);
  return join(parent, name);
}

function version({ state, backend }) {
  const versions = { msb: `msb ${state.options.msbVersion}`, sbx: 'sbx version: v0.38.0' };
  const installed = state.options.installed.includes(backend);
  console.log(`acq
  script:      ${join(state.dir, 'acq')}
  clone dir:   ${state.dir}
  git:         main@0ff0b27
  backend:     ${backend}
  backend ver: ${installed ? versions[backend] : `(${backend} version unknown)`}`);
}

async function exec(context) {
  const { state, backend, args, early } = context;
  if (!args[0]) throw new Failure('a sandbox name is needed');
  if (backend === 'sbx') return runBackend(context, { exec: args });
  // acq reads this file first and dies of `set -e` if it cannot. That hides a wrong name too.
  const socket = readIfThere(join(state.machines(backend), args[0], 'root/var/lib/acq/ssh-auth-sock'))?.trim();
  if (socket === undefined) {
    if (early) await strike(state, early.step, early.fault);
    throw new Failure('');
  }
  const agent = socket ? ['-e', `SSH_AUTH_SOCK=${socket}`] : [];
  return runBackend(context, { exec: ['-u', 'agent', '-e', 'HOME=/home/agent', ...agent, ...args] });
}

function ls({ state, backend, args }) {
  const parent = state.machines(backend);
  const names = listMachines(parent);
  if (args.includes('-q') || args.includes('--quiet')) {
    for (const name of names) console.log(name);
    return;
  }
  const rows = names
    .filter((name) => machineExists(join(parent, name)))
    .map((name) => {
      const { createdAt, image } = readSpec(join(parent, name));
      return { name, status: 'Running', created_at: createdAt, image };
    });
  if (backend === 'msb' && /^--format[ =]json$/.test(args.join(' '))) console.log(JSON.stringify(rows));
  else if (args.length > 0) throw new Failure(`unexpected argument '${args[0]}'`, 2);
  else console.log(['NAME\tSTATUS\tCREATED\tIMAGE', ...rows.map((row) => Object.values(row).join('\t'))].join('\n'));
}

async function rm(context) {
  // The first word is the name, even if it is `--force`. Secrets and state files stay.
  await removeMachine(find(context, context.args[0]));
  console.log(`Removed ${context.args[0]}`);
}

async function cp(context) {
  const [source = '', target = ''] = context.args;
  const inward = target.includes(':');
  const [name, path] = (inward ? target : source).split(':');
  if (!path || (inward && !existsSync(source))) throw new Failure('usage: acq cp SRC DST, one of them NAME:PATH');
  const chunks = [];
  const { code } = await runInGuest(find(context, name), {
    argv: inward ? ['sh', '-c', 'cat > "$0"', path] : ['cat', path],
    input: inward ? readFileSync(source) : undefined,
    onOutput: (channel, chunk) => (channel === 'stdout' ? chunks.push(chunk) : process.stderr.write(chunk)),
  });
  if (code === 0 && !inward) writeFileSync(target, Buffer.concat(chunks));
  return code;
}

async function doctor({ backend }) {
  console.log(`[${backend}: installed]`);
  if (!process.stdin.isTTY) await buffer(process.stdin);
}

/** Like the real check, it never looks at the allow list. */
function kit({ args: [verb, folder = ''] }) {
  const text = readIfThere(join(folder, 'spec.yaml'));
  if (verb !== 'validate' || text === undefined) throw new Failure('usage: acq kit validate DIR');
  const { field } = parseSpec(text);
  const required = { schemaVersion: /^hybrid\/v1$/, kind: /^mixin$/, name: /^[a-z0-9][a-z0-9-]{0,63}$/ };
  for (const [key, pattern] of Object.entries({ ...required, displayName: /./, description: /./ })) {
    if (!pattern.test(field(key))) throw new Failure(`kit: bad or missing ${key}`);
  }
}

export const verbs = {
  version,
  create,
  exec,
  ls,
  rm,
  cp,
  doctor,
  kit,
  stop: (context) => stopMachine(find(context, context.args[0])),
  'secret set': secretSet,
  'secret has': secretHas,
  'secret rm': secretRm,
  'secret ls': secretLs,
};
