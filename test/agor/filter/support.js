import { join } from 'node:path';
import { build } from 'esbuild';
import { openDaemon } from '../../stand-ins/open-daemon.js';
import { makeWorld, PROJECT, tokenFor, write } from '../../support/world.js';

export const TOKEN = tokenFor('user-1');

const { outputFiles } = await build({
  entryPoints: [join(PROJECT, 'test/stand-ins/calling-executor.js')],
  bundle: true,
  platform: 'node',
  write: false,
});

/** A world whose daemon answers everything. `world.asTask` runs a function as a prompt's executor, in the sandbox. */
export async function makeFilterWorld(t, options) {
  const world = await makeWorld(t, options);
  world.agor = openDaemon(t, world.daemon, TOKEN);
  world.configure({ executor: write(join(world.root, 'agor', 'calling.cjs'), outputFiles[0].text) });
  world.taskPayload = (program, { given, fields } = {}) =>
    world.payload({ sessionId: 'own', taskId: 'task', tool: 'codex', program: String(program), given }, fields);
  world.asTask = async (program, { args, ...more } = {}) => {
    const { exitCode, stdout, stderr } = await world.launch(world.taskPayload(program, more), args);
    if (exitCode !== 0) throw new Error(`the task exited ${exitCode}: ${stderr}`);
    return JSON.parse(stdout);
  };
  return world;
}
