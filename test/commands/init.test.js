import { createHash } from 'node:crypto';
import { chownSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { execa } from 'execa';
import t from 'tap';
import { parse } from 'yaml';
import { doctorChecks } from '../support/doctor.js';
import { list, makeWorld, read, WITHOUT_TAP, write } from '../support/world.js';

function installAgor(world, code) {
  const root = join(world.root, 'lib/node_modules/agor-live');
  write(join(root, 'dist/executor/cli.js'), read(world.executor));
  write(join(root, 'dist/daemon/main.js'), code);
  world.configure({ executor: root });
}

t.test('the printed template works when sh runs it, whatever its settings contain', async (t) => {
  const world = await makeWorld(t);
  const stateDir = join(world.root, `it's: a #state $HOME`);
  const { stdout } = await world.cli(['init', '--state-dir', stateDir, '--prewarm', 'off'], {
    env: { AGOR_SANDBOX_PREFIX: 'mine-' },
  });
  const { execution } = parse(stdout);
  t.match(execution, {
    executor_command_template: /^exec \/\S+ \/\S+agor-sandbox.cjs .*--prefix mine-/,
    managed_envs_minimum_role: 'none',
    allow_web_terminal: false,
  });
  t.notOk(execution.executor_response);
  const [program, ...args] = [...WITHOUT_TAP, 'sh', '-c', execution.executor_command_template];
  t.equal(
    (await execa(program, args, { env: world.env, input: JSON.stringify(world.payload({ script: 'echo ran' })) }))
      .stdout,
    'ran',
  );
  t.equal(list(join(stateDir, 'logs')).length, 1);
  t.same(Object.keys(parse((await world.cli(['init', '--on-host', 'terminals,environments'])).stdout).execution), [
    'executor_command_template',
  ]);
});

t.test('new Agor gets the keys that it knows, and no others', async (t) => {
  const world = await makeWorld(t);
  write(join(world.dataHome, 'config.yaml'), 'daemon:\n  port: 4040\n');
  installAgor(world, '"executor-response-v1"; config.allow_web_terminal');
  const { execution } = parse((await world.cli(['init'])).stdout);
  t.same(Object.keys(execution), ['executor_command_template', 'executor_response', 'allow_web_terminal']);
  t.same(execution.executor_response, {
    external_protocol: 'executor-response-v1',
    origin_url: 'http://localhost:4040',
  });
  installAgor(world, '"executor-response-v1"; config.executor_cleanup_command_template');
  t.match(
    parse((await world.cli(['init'])).stdout).execution.executor_cleanup_command_template,
    /agor-sandbox.cjs cleanup --prewarm 10m$/,
  );
});

t.test('new Agor: a retired key goes, the costs are told, and clone branches are offered', async (t) => {
  const world = await makeWorld(t);
  const file = write(join(world.dataHome, 'config.yaml'), 'execution:\n  managed_envs_minimum_role: none\n');
  installAgor(world, '"executor-response-v1"; retired.managed_envs_minimum_role; config.managed_envs_execution_mode');
  const costs = async () => (await doctorChecks(world, 'features'))[0];
  t.match(
    (await world.cli(['init', '--write'])).stderr,
    /refuses to delete a branch.*terminals.*archiving.*--clone-branches/,
  );
  t.same(Object.keys(parse(read(file)).execution), ['executor_command_template', 'executor_response']);
  t.match(await costs(), { status: 'warn', fix: /--clone-branches/ });
  await world.cli(['init', '--write', '--clone-branches']);
  t.same(parse(read(file)).execution.branch_storage, { default_mode: 'clone' });
  t.notMatch((await costs()).fix, /--clone-branches/);
});

t.test('it turns --prewarm on and says what that costs, unless the operator has chosen', async (t) => {
  const world = await makeWorld(t);
  t.match(await world.cli(['init']), { stdout: /--prewarm 10m/, stderr: /prewarm.*GiB of memory.*at most 4/ });
  t.notMatch((await world.cli(['init', '--write', '--prewarm', 'off'])).stderr, /GiB/);
  t.notMatch((await world.cli(['init'])).stdout, /--prewarm/, 'a later init keeps it off');
  const other = await makeWorld(t, { settings: { prewarm: '1h' } });
  t.notMatch((await other.cli(['init'])).stdout, /--prewarm/);
});

t.test('--write keeps comments, other keys, earlier flags and a backup', async (t) => {
  const world = await makeWorld(t);
  const before =
    '# Ours\r\ndaemon:\r\n  jwtSecret: "007" # keep me\r\n  big: 12345678901234567890\r\nexecution:\r\n  # why\r\n  allow_web_terminal: true # was on\r\n';
  const file = write(join(world.dataHome, 'config.yaml'), before, 0o600);
  const backups = () => list(world.dataHome).filter((name) => name.endsWith('.bak'));
  await world.cli(['init', '--write', '--dry-run']);
  t.equal(read(file), before);
  t.equal((await world.cli(['init', '--write', '--allow', 'npm', '--prefix', 'a-'])).exitCode, 0);
  t.ok(read(file).startsWith(before.replace('true', 'false')));
  t.same(
    backups().map((name) => read(join(world.dataHome, name))),
    [before],
  );
  t.same(
    [file, join(world.dataHome, backups()[0])].map((path) => statSync(path).mode & 0o777),
    [0o600, 0o600],
  );
  t.match((await world.cli(['init', '--write'])).stderr, /already has these lines/);
  write(file, read(file).replace('.cjs', '.cjs --prefix b- -e STAGE=test'));
  await world.cli(['init', '--write', '--prefix', 'c-']);
  t.match(parse(read(file)).execution.executor_command_template, /cjs$/);
  const settings = parse(read(join(world.home, '.config/agor-sandbox/config.yaml')));
  t.has(settings, { allow: ['npm'], prewarm: '10m', env: ['STAGE=test'], prefix: 'c-' });
});

t.test('--write starts from no file or an empty one, and leaves a broken one alone', async (t) => {
  const world = await makeWorld(t);
  const file = join(world.dataHome, 'config.yaml');
  for (const text of [undefined, '# only a comment\n', 'execution: # nothing yet\n']) {
    if (text) write(file, text);
    await world.cli(['init', '--write']);
    t.equal(parse(read(file)).execution.allow_web_terminal, false);
    t.match(read(file), /# .*/.exec(text)?.[0] ?? 'execution');
  }
  write(file, 'jwtSecret: hush-hush\n  bad: [');
  const { exitCode, stderr } = await world.cli(['init', '--write']);
  t.same([exitCode, stderr.includes('hush'), read(file)], [2, false, 'jwtSecret: hush-hush\n  bad: [']);
});

t.test("a branch's conversations are offered, and reach the guest once imported", async (t) => {
  const world = await makeWorld(t);
  const { home, worktree } = world;
  write(join(home, '.claude/projects', worktree.replace(/[^a-zA-Z0-9]/g, '-'), 'claude.jsonl'), '');
  write(join(home, '.codex/sessions/2026/codex.jsonl'), JSON.stringify({ payload: { cwd: worktree } }));
  write(join(home, '.gemini/tmp', createHash('sha256').update(worktree).digest('hex'), 'chats/gemini.json'), '');
  for (const other of [
    '.claude/.credentials.json',
    '.claude/projects/other/x.jsonl',
    '.codex/sessions/x.jsonl',
    '.local/share/opencode/opencode.db',
  ])
    write(join(home, other), '');
  const seen = async () =>
    (await world.inGuest('cd $XDG_DATA_HOME/..; find . -path ./cache/node -prune -o -type f -printf "%f\\n" | sort'))
      .stdout;

  t.match(
    (await world.cli(['init'])).stderr,
    /found 3 conversation files \(Claude Code, Codex, Gemini\).*--import.*OpenCode's .* cannot be imported/s,
  );
  t.equal(await seen(), '');
  await world.cli(['init', '--import']);
  t.equal(await seen(), 'claude.jsonl\ncodex.jsonl\ngemini.json');

  await world.inGuest(`rm -r $CLAUDE_CONFIG_DIR/projects && ln -s ${world.root}/agor $CLAUDE_CONFIG_DIR/projects`);
  await world.cli(['init', '--import']);
  await seen();
  t.same(list(join(world.root, 'agor')), ['executor.cjs'], 'the host follows no link in a state folder');
});

t.test("--write keeps the file's owner, mode and line ends", async (t) => {
  const world = await makeWorld(t);
  const file = write(join(world.dataHome, 'config.yaml'), '# mine\rdaemon:\r  port: 4040\r', 0o640);
  const owner = process.getuid() || 4321;
  chownSync(file, owner, process.getgid());
  t.equal((await world.cli(['init', '--write'])).exitCode, 0);
  t.match(statSync(file), { uid: owner, mode: 0o100640 });
  t.match(read(file), /^# mine\rdaemon:\r {2}port: 4040\rexecution:\r/);
});
