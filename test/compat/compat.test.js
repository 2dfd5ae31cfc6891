import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import t from 'tap';
import { makeWorld, read, tokenFor } from '../support/world.js';
import { unpackState } from './stored.js';
import { readSurface } from './surface.js';

const folder = join(import.meta.dirname, 'releases');
const releases = readdirSync(folder).map((name) => ({ name, ...JSON.parse(read(join(folder, name))) }));
const VARIABLES = `AGOR_SANDBOX_DRY_RUN AGOR_SANDBOX_BACKEND ACQ_BACKEND AGOR_USAI_SECRET AGOR_ACQ_AGENT ACQ_IMAGE
  AGOR_SANDBOX_PREFIX`.split(/\s+/);

t.test('every released flag and JSON key is still there', async (t) => {
  const today = await readSurface(t);
  for (const release of releases) {
    for (const part of ['flags', 'json']) {
      for (const [command, names] of Object.entries(release[part])) {
        const gone = names.filter((name) => !today[part][command].includes(name));
        t.same(gone, [], `${release.name}: ${part} of ${command}`);
      }
    }
  }
});

t.test('every released variable is still read', async (t) => {
  const world = await makeWorld(t);
  const dryRun = (env) => world.launch(world.payload(), ['--config', '/dev/null'], { env });
  for (const name of VARIABLES) {
    t.match(await dryRun({ AGOR_SANDBOX_DRY_RUN: '1', [name]: '- -' }), { exitCode: 2, stderr: `${name} must be` });
  }
  const paths = {
    AGOR_USAI_KEY_FILE: join(world.root, 'no-key'),
    AGOR_EXECUTOR_PATH: join(world.root, 'no-executor'),
    AGOR_ACQ_BIN: join(world.root, 'no-acq'),
    AGOR_EGRESS_KIT: join(world.root, 'a-kit'),
    AGOR_SANDBOX_STATE_DIR: join(world.root, 'a-state-folder'),
  };
  const elsewhere = { AGOR_SANDBOX_DRY_RUN: '1', AGOR_DATA_HOME: join(world.root, 'elsewhere') };
  t.match(await dryRun(elsewhere), { exitCode: 5, stderr: /not under Agor's data home/ });
  const payload = world.payload({ tool: 'opencode' });
  const env = { ...elsewhere, ...paths, AGOR_MANAGED_ROOTS: `/nowhere:${world.repo}` };
  const { stdout, stderr } = await world.launch(payload, ['--config', '/dev/null'], { env });
  for (const [name, path] of Object.entries(paths)) t.match(stdout + stderr, path, name);
});

for (const release of releases) {
  for (const [backend, files] of Object.entries(release.deadTask)) {
    t.test(`${release.name}: a dead task's lease and baseline on ${backend} are carried out`, async (t) => {
      const world = await makeWorld(t, { backend, acq: { globalKey: 'global' } });
      unpackState(world, files);
      const [{ name }] = world.leases();
      world.git(world.repo, 'config', 'core.fsmonitor', 'planted');
      const create = ['create', 'shell', world.worktree, '--name', name];
      if (world.acq) await execa(world.acq.bin, create, { env: world.env, stdin: 'ignore' });
      t.match(await world.cli(['gc']), { exitCode: 0, stdout: `removed sandbox ${name}` });
      t.notMatch(world.git(world.repo, 'config', '--list'), 'planted');
      t.same(
        world.leftovers().filter((name) => !name.endsWith('.lock')),
        [],
      );
    });
  }

  t.test(`${release.name}: each user's conversations, logins and settings open`, async (t) => {
    const world = await makeWorld(t);
    unpackState(world, release.agentState);
    const seen = async (user, tool, script) =>
      (await world.launch(world.payload({ tool, script, sessionId: tool + user }, { sessionToken: tokenFor(user) })))
        .stdout;
    for (const user of ['user-1', 'user-2']) {
      const claude = `cd $CLAUDE_CONFIG_DIR; cat projects/app/${user}.jsonl .credentials.json settings.json`;
      const codex = `cd $CODEX_HOME; cat sessions/2026/12/01/rollout-${user}.jsonl auth.json`;
      t.equal(await seen(user, 'claude-code', claude), [user, user, user].join('\n'));
      t.equal(await seen(user, 'codex', codex), [user, user].join('\n'));
      t.equal(await seen(user, 'gemini', `cat ~/.gemini/tmp/app/chats/${user}.json`), user);
    }
  });

  t.test(`${release.name}: a conversation goes on under another user, who gets no login`, async (t) => {
    const world = await makeWorld(t);
    unpackState(world, release.agentState);
    world.daemon.rows['/sessions/old'] = { sdk_session_id: 'user-1' };
    const script = 'cd $CLAUDE_CONFIG_DIR; cat projects/app/user-1.jsonl .credentials.json';
    const payload = world.payload({ script, sessionId: 'old' }, { sessionToken: tokenFor('user-2') });
    t.equal((await world.launch(payload)).stdout, 'user-1\nuser-2');
  });

  t.test(`${release.name}: box records open`, async (t) => {
    const world = await makeWorld(t);
    unpackState(world, release.boxes);
    const box = async (...args) => JSON.parse((await world.cli(['box', '--json', ...args])).stdout);
    t.match((await box('view', 'kept')).box, { state: 'stopped', stop_reason: 'finished', backend: 'local' });
    const [run] = (await box('runs', 'list', 'kept')).runs;
    t.match(await box('runs', 'output', 'kept', run.id), { output: 'its output\n', run: { state: 'completed' } });
    t.match((await box('plans', 'list')).plans, [{ requested_count: 1, admitted: [{ label: 'kept' }] }]);
  });
}
