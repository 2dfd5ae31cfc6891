import { makeBoxWorld } from '../box/support.js';

export const SERVER = `node -e 'let n = 0; http.createServer((_, r) => r.end("served " + ++n)).listen(3000)'`;

export const textAt = async (url) => (await fetch(url)).text();

/** A world whose `app` commands run in its worktree. */
export async function makeAppWorld(t, options) {
  const world = await makeBoxWorld(t, options);
  const app = (args) => world.cli(['app', ...args], { cwd: world.worktree });
  const startApp = async (...args) => {
    const { exitCode, stdout, stderr } = await app(['start', '--json', ...args]);
    if (exitCode !== 0) throw new Error(`app start exited ${exitCode}: ${stderr}`);
    return JSON.parse(stdout).app;
  };
  return Object.assign(world, { app, startApp });
}
