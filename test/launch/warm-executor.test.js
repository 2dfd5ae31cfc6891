import { cpSync, existsSync, readdirSync, readFileSync, utimesSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { readySpare, spares, stopSpares, warmWorld } from '../support/spares.js';
import { printed, processesMentioning, until } from '../support/wait.js';
import { DRIVERS, PROJECT, read, resultOf, tokenFor, write } from '../support/world.js';

/** `prompt` gives what the executor said, and `next` first waits for the last prompt's spare. */
async function loadingWorld(t, backend = 'local') {
  const world = await warmWorld(t, backend);
  const folder = join(world.root, 'executor');
  cpSync(join(PROJECT, 'test', 'stand-ins', 'loading-executor'), folder, { recursive: true });
  world.executor = join(folder, 'cli.js');
  world.configure({ executor: world.executor });
  world.prompt = async (params, fields, args) => {
    const result = await world.launch(world.payload(params, fields), args);
    if (!result.stdout) throw new Error(result.stderr);
    return { ...resultOf(result), exitCode: result.exitCode, said: result.stderr };
  };
  world.next = async (...given) => {
    world.spare = await readySpare(world, world.spare?.name);
    return world.prompt(...given);
  };
  return world;
}

const saved = (variables) => ({ env: { ...variables, AGOR_USER_ENV_KEYS: Object.keys(variables).join() } });
/** Each sandbox has a name and ports of its own. */
const general = ({ seen }) =>
  JSON.parse(
    JSON.stringify(seen)
      .replace(/agor-\w{12}-\w{10}/g, 'NAME')
      .replace(/\b\d{5}\b/g, 'PORT'),
  );

/** All that the processes of a sandbox were started with, and all that its folder holds. */
function heldBy(world, { name }) {
  const folder = join(world.stateDir, 'run', name);
  const files = readdirSync(folder, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  return [
    ...processesMentioning(name).map(({ pid, argv }) => argv + readFileSync(`/proc/${pid}/environ`)),
    ...files.map((entry) => read(join(entry.parentPath, entry.name))),
    read(join(world.stateDir, 'leases', `${name}.json`)),
  ].join('\n');
}

for (const backend of DRIVERS) {
  t.test(`${backend}: a warm executor has loaded its tool, and sees what a cold one does`, async (t) => {
    const world = await loadingWorld(t, backend);
    const fields = (password) => ({ env: { ...saved({ DATABASE: password }).env, LOG_LEVEL: 'debug' } });
    await world.prompt({}, fields('the-first-password'), ['--env', 'STAGE=for-the-job']);
    const held = heldBy(world, await readySpare(world));
    t.match(held, 'debug');
    for (const secret of ['the-first-password', 'for-the-job', tokenFor('user-1')]) t.notOk(held.includes(secret));

    world.git(world.worktree, 'commit', '-q', '--allow-empty', '-m', 'made meanwhile');
    const script = 'git log -1 --format=%s; git commit -q --allow-empty -m warm; exit 3';
    const warm = await world.next({ script }, fields('the-next-password'), ['--env', 'STAGE=for-the-job']);
    t.match(warm, { isWarm: true, exitCode: 3, stdout: 'made meanwhile\n', said: /^$/ });
    t.equal(world.git(world.worktree, 'log', '-1', '--format=%s'), 'warm');
    t.same(await stopSpares(world), []);

    const off = ['--env', 'STAGE=for-the-job', '--prewarm', 'off'];
    const cold = await world.prompt({}, fields('the-next-password'), off);
    t.equal(cold.isWarm, false);
    t.strictSame(general(warm), general(cold));
    t.same(world.leftovers(), [], 'without the setting nothing stays behind');
  });
}

t.test('a variable that a module reads as it loads is right, or the executor starts cold', async (t) => {
  const world = await loadingWorld(t);
  await world.prompt({}, { env: { LOG_LEVEL: 'info', OTHER: '1' } });
  t.match(await world.next({}, { env: { LOG_LEVEL: 'info', OTHER: '2' } }), {
    isWarm: true,
    seen: { copy: { OTHER: '2' } },
  });
  const changed = await world.next({}, { env: { LOG_LEVEL: 'debug', OTHER: '2' } });
  t.match(changed, { isWarm: false, seen: { level: 'debug' }, said: /needs the variable LOG_LEVEL/ });
  t.match(await world.next({}, saved({ LOG_LEVEL: 'mine' })), { isWarm: false, said: /has been added/ });
  const withheld = await world.next({}, saved({ LOG_LEVEL: 'mine' }));
  t.match(withheld, { isWarm: false, seen: { level: 'mine' }, said: /needs the variable LOG_LEVEL/ });
  t.same(await stopSpares(world), []);
});

t.test('it loads what the last turn did, and nothing that an agent has left', async (t) => {
  const world = await loadingWorld(t);
  await world.prompt();
  t.match(await world.next(), { isWarm: true, hasRare: false });
  await world.next({ rare: true });
  t.match(await world.next(), { isWarm: true, hasRare: true });

  const own = write(join(world.worktree, 'own.mjs'), "(await import('node:fs')).writeFileSync('ran', '');");
  // The executor then cannot write its notes over these.
  const script = `cd "$XDG_CACHE_HOME"; printf '\\nfile://%s' ${own} >>executor-modules; chmod a-w executor-modules`;
  await world.next({ script });
  t.match(await world.next({ script: 'cat "$XDG_CACHE_HOME/executor-modules"' }), { isWarm: true, stdout: own });
  t.notOk(existsSync(join(world.worktree, 'ran')));
  t.same(await stopSpares(world), []);
});

t.test("a spare is dropped when the settings, the agent's settings or the executor change", async (t) => {
  const world = await loadingWorld(t);
  const params = { tool: 'claude-code', script: 'cat "$CLAUDE_CONFIG_DIR/CLAUDE.md"; true' };
  const changes = {
    settings: () => world.configure({ env: ['STAGE=next'] }),
    "the agent's settings": () => write(join(world.home, '.claude', 'CLAUDE.md'), 'Be brief.'),
    executor: () => utimesSync(world.executor, 1, 1),
  };
  await world.prompt(params);
  for (const [what, change] of Object.entries(changes)) {
    const { name } = await readySpare(world, world.spare?.name);
    change();
    t.equal((await world.next(params)).isWarm, false, what);
    await until('it has gone', () => spares(world).every((each) => each.name !== name));
  }
  t.match(await world.next(params), { isWarm: true, stdout: 'Be brief.' });
  t.same(await stopSpares(world), []);
});

t.test("two users' spares share nothing", async (t) => {
  const world = await loadingWorld(t);
  const as = (user, script) =>
    world.prompt({ script }, { sessionToken: tokenFor(user), env: { LOG_LEVEL: `level-of-${user}` } });
  const users = ['user-1', 'user-2'];
  for (const user of users) await as(user, `echo ${user} | tee ~/mine /tmp/mine "$XDG_CACHE_HOME/mine"`);
  await until('both are ready', () => spares(world).filter(({ spare }) => spare.isLoaded).length === 2);
  const [first, second] = users.map((user) => spares(world).find(({ spare }) => spare.about.user === user));
  const { sandboxes } = JSON.parse((await world.cli(['ps', '--json'])).stdout);
  t.match(
    sandboxes,
    users.map((user) => ({ kind: 'spare', user, branch: 'feature', backend: 'local' })),
  );
  t.notMatch(heldBy(world, first), 'level-of-user-2');
  t.notMatch(heldBy(world, second), 'level-of-user-1');
  const writable = ({ plan }) => plan.mounts.filter(({ readOnly }) => !readOnly).map(({ path }) => path);
  const both = writable(first).filter((path) => writable(second).includes(path));
  t.same(both.sort(), [world.gitDir, world.worktree], 'but the branch that they both work in');

  const other = `${first.spare.slot} ${first.spare.slot}.home`;
  const result = await as(
    'user-2',
    `cat ~/mine "$XDG_CACHE_HOME/mine" /tmp/mine; ls ${other}; grep -ls ${first.name} /proc/*/environ`,
  );
  t.match(result, { isWarm: true, stdout: /^user-2\nuser-2\n$/, seen: { level: 'level-of-user-2' } });
  t.ok(
    spares(world).some(({ name }) => name === first.name),
    "the other's still waits",
  );
  await until('both are ready again', () => spares(world).length === 2);
  t.same(await stopSpares(world), []);
});

t.test('a prompt whose spare has lost its guest starts cold in it', async (t) => {
  const world = await loadingWorld(t);
  await world.prompt();
  const { name, spare } = await readySpare(world);
  process.kill(-spare.held.pid, 'SIGKILL');
  await until('its guest has gone', () => processesMentioning(name).every(({ argv }) => /watchdog/.test(argv)));
  t.match(await world.prompt(), { isWarm: false, exitCode: 0, seen: { env: { AGOR_SANDBOX_CONTEXT: name } } });
  t.same(await stopSpares(world), []);
});

t.test('Stop reaches a warm executor, and all of its output arrives', async (t) => {
  const world = await warmWorld(t, 'local');
  await world.inGuest('true');
  const first = await readySpare(world);
  const flood = await world.inGuest('head -c 5000000 /dev/zero | tr "\\0" x; echo "$AGOR_SANDBOX_CONTEXT" >&2');
  t.match(flood, { exitCode: 0, stderr: first.name });
  t.equal(flood.stdout.length, 5_000_000);
  const { name } = await readySpare(world, first.name);
  const running = world.inGuest('echo "$AGOR_SANDBOX_CONTEXT" running; sleep 600');
  t.match(await printed(running, 'running'), name);
  running.kill('SIGTERM');
  t.match(await running, { exitCode: 143, stdout: /executor got SIGTERM/ });
  t.same(await world.untilClean(), []);
});

t.test('an executor that is Node with no script file runs too', async (t) => {
  const world = await warmWorld(t, 'local');
  world.configure({ executor: undefined });
  const result = await world.launch(world.payload(), ['--guest-executor', "node --print '6 * 7' --"]);
  t.match(result, { exitCode: 0, stdout: '42' });
  await readySpare(world);
  await stopSpares(world);
});

t.test('with --hide there is no spare, since what must be covered is known only at the prompt', async (t) => {
  const world = await loadingWorld(t);
  await world.prompt({}, {}, ['--hide', '.env']);
  t.same(world.leftovers(), []);
});
