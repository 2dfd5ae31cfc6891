import { dirname, join } from 'node:path';
import t from 'tap';
import { FAR, serve } from '../gate/support.js';
import { makeQuickWorld, write } from '../support/world.js';

const TOKEN = 'the-real-github-token';

t.test("no task chooses the address that the next one's origin opens, or that its token goes to", async (t) => {
  const world = await makeQuickWorld(t, { settings: { allow: 'origin' } });
  const other = world.addWorktree('other');
  const port = await serve(t);
  const origin = `https://${FAR}/app.git`;
  world.git(world.repo, 'remote', 'add', 'origin', origin);
  const script = `echo $GITHUB_TOKEN; curl -s ${FAR}:${port} || echo refused`;
  const nextTask = () => world.launch(world.payload({ script, cwd: other }, { env: { GITHUB_TOKEN: TOKEN } }));
  for (const url of [`http://${FAR}`, `http://${FAR}:${port}`, `git://${FAR}:${port}`, `https://${FAR}:${port}`]) {
    await world.inGuest(`git remote set-url origin ${url}/app.git`);
    t.equal(world.git(world.repo, 'remote', 'get-url', 'origin'), origin, url);
    t.match((await nextTask()).stdout, /^fake_value_\w+\nrefused$/);
  }
});

t.test('nor does a task that makes a repository in a plain folder', async (t) => {
  const world = await makeQuickWorld(t, { settings: { allow: 'origin' } });
  const port = await serve(t);
  const cwd = dirname(write(join(world.home, 'notes/todo'), ''));
  const run = (script) => world.cli(['run', '--', 'sh', '-c', script], { cwd });
  await run(`git init -q && git remote add origin http://${FAR}:${port}/app.git`);
  t.match((await run(`git rev-parse --git-dir; curl -s ${FAR}:${port} || echo refused`)).stdout, /^\.git\nrefused$/);
});

t.test('an origin that the user made plain HTTP gets the token, and the guest does not', async (t) => {
  const world = await makeQuickWorld(t, { settings: { allow: 'origin' } });
  const port = await serve(t, FAR, ({ headers }) => `${headers.authorization === `Bearer ${TOKEN}`}`);
  world.git(world.repo, 'remote', 'add', 'origin', `http://${FAR}:${port}/app.git`);
  const script = `echo $GITHUB_TOKEN; curl -s ${FAR}:${port} -H "Authorization: Bearer $GITHUB_TOKEN"`;
  const { stdout } = await world.launch(world.payload({ script }, { env: { GITHUB_TOKEN: TOKEN } }));
  t.match(stdout, /^fake_value_\w+\ntrue$/);
});
