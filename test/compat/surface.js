// What a script can rely on: each command's flags, the variables, and the keys of each command's JSON.
import { join } from 'node:path';
import { makeWorld, write } from '../support/world.js';

const COMMANDS = ['verify', 'doctor', 'init', 'logs', 'gc', 'cleanup', 'box', 'serve', 'policy'];
/** Their keys are paths or variables, and differ from run to run. */
const OPEN_ENDED = ['env', 'files'];

function keyPaths(value, prefix = '') {
  if (Array.isArray(value)) return value.flatMap((item) => keyPaths(item, `${prefix}[]`));
  if (typeof value !== 'object' || value === null) return [];
  return Object.entries(value).flatMap(([key, inner]) => {
    const path = `${prefix}.${key}`;
    return [path, ...(OPEN_ENDED.includes(key) ? [] : keyPaths(inner, path))];
  });
}

const sorted = (items) => [...new Set(items)].sort();

/** The general help, and that of each topic that it names. */
export async function helpOnSettings(world) {
  const { stdout } = await world.cli(['--help']);
  const topics = /^Topics: (.*)/m.exec(stdout)?.[1].split(', ') ?? [];
  const helps = await Promise.all(topics.map((topic) => world.cli(['help', topic])));
  return [stdout, ...helps.map((help) => help.stdout)].join('\n');
}

async function readFlags(world) {
  const flags = {};
  for (const command of ['', ...COMMANDS]) {
    const stdout = command ? (await world.cli([command, '--help'])).stdout : await helpOnSettings(world);
    flags[command || 'launcher'] = sorted([...stdout.matchAll(/^ {2}(--[a-z-]+)/gm)].map(([, flag]) => flag));
  }
  return flags;
}

async function readJsonKeys(world) {
  const keys = {};
  const ask = async (name, args, options) => {
    const { stdout, stderr } = await world.cli(['--json', ...args], options);
    if (stdout === '') throw new Error(`"${name}" printed nothing: ${stderr}`);
    keys[name] = sorted(keyPaths(JSON.parse(stdout)));
    return JSON.parse(stdout);
  };
  const box = (name, ...args) => ask(`box ${name}`, ['box', ...name.split(' '), ...args]);
  write(join(world.dataHome, 'config.yaml'), `daemon:\n  port: ${world.daemon.port}\n`);
  await world.inGuest('true');
  await ask('dry run', ['--dry-run'], { input: JSON.stringify(world.payload()) });
  for (const name of ['verify', 'doctor', 'init', 'logs']) await ask(name, [name]);
  await ask('logs --list', ['logs', '--list']);
  await ask('gc', ['gc', '--forget', world.worktree]);
  await ask('cleanup', ['cleanup'], { input: '{"task_id":"gone"}' });
  const request = ['full-access', 'builder', 'GET', '/health'];
  await ask('policy check', ['policy', 'check', ...request]);

  await box('create --dry-run', world.repo);
  const id = (await box('create', world.repo)).box.box_id;
  await box('exec', id, '--', 'true');
  const run = (await box('run', id, '--', 'true')).run.id;
  await box('runs output', id, run, '--follow');
  await box('runs list', id);
  for (const name of ['runs view', 'runs cancel']) await box(name, id, run);
  await box('list');
  for (const name of ['view', 'stop']) await box(name, id);
  const plan = (await box('fanout', world.repo, '--count', '1', '--wait', '--', 'true')).plan.id;
  await box('plans list');
  await box('plans cancel', plan);
  return keys;
}

export async function readSurface(t) {
  const world = await makeWorld(t);
  return { flags: await readFlags(world), json: await readJsonKeys(world) };
}
