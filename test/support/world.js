import { randomUUID } from 'node:crypto';
import {
  copyFileSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  realpathSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { execa, execaSync } from 'execa';
import { stringify } from 'yaml';
import { installAcq } from '../stand-ins/acq/index.js';
import { startDaemon } from '../stand-ins/daemon.js';
import { printed, processesMentioning, until } from './wait.js';

export const PROJECT = join(import.meta.dirname, '..', '..');
/** The benchmarks name an installed package. */
export const BIN = process.env.TEST_BIN ?? join(PROJECT, 'bin', 'agor-sandbox.cjs');
export const KEY = 'usai-key-7c1f0b52d9e84a36';
export const BACKENDS = ['local', 'msb', 'sbx'];
/** One for each driver, for what msb and sbx do alike. */
export const DRIVERS = ['local', 'msb'];

/** tap makes every Node child load its own hooks through NODE_OPTIONS, which the command under test must not. */
export const WITHOUT_TAP = ['/usr/bin/env', '-u', 'NODE_OPTIONS'];

export function tokenFor(user) {
  return ['{"alg":"HS256"}', JSON.stringify({ sub: user }), 'a-made-up-signature']
    .map((part) => Buffer.from(part).toString('base64url'))
    .join('.');
}

export function write(path, text, mode) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, text, { mode });
  return path;
}

export function read(path) {
  return readFileSync(path, 'utf8');
}

export function list(folder) {
  return existsSync(folder) ? readdirSync(folder) : [];
}

/** What the stand-in executor says it was given. */
export function resultOf({ stdout }) {
  return JSON.parse(stdout.split('AGOR_EXECUTOR_RESULT ').at(-1));
}

/**
 * A home folder as Agor leaves it, with one repository and one branch, a daemon, and a settings file for `backend`.
 * Nothing in it is shared with another test. With `usesProxy` the kernel seems to refuse nftables, so that a guest on
 * `local` gets the proxy settings of the other backends.
 */
export async function makeWorld(
  t,
  { backend = 'local', acq: acqOptions, settings: extra, isQuick = false, usesProxy = false } = {},
) {
  const root = realpathSync(mkdtempSync(join(tmpdir(), 'agor-test-')));
  const home = join(root, 'home');
  const dataHome = join(home, '.agor');
  const stateDir = join(home, '.local', 'state', 'agor-sandbox');
  const repo = join(dataHome, 'repos', 'acme', 'app');
  const env = { HOME: home, PATH: `${join(root, 'bin')}:${dirname(process.execPath)}:/usr/local/bin:/usr/bin:/bin` };
  const acq =
    backend === 'local'
      ? undefined
      : installAcq(join(root, 'acq'), {
          backend,
          globalKey: backend === 'sbx' ? KEY : undefined,
          hasHostIds: isQuick,
          ...acqOptions,
        });
  t.teardown(async () => {
    await acq?.destroy();
    rmSync(root, { recursive: true, force: true, maxRetries: 5 });
  });

  const [program, ...prefix] = WITHOUT_TAP;
  const world = {
    root,
    home,
    dataHome,
    stateDir,
    repo,
    env,
    acq,
    backend,
    bin: BIN,
    /** Programs that each command runs under. */
    wrappers: [],
    gitDir: join(repo, '.git'),
    executor: write(join(root, 'agor', 'executor.cjs'), ''),
    keyFile: write(join(home, 'usai-key'), `${KEY}\n`),
    daemon: await startDaemon(t),

    git: (cwd, ...args) => execaSync('git', args, { cwd, env, extendEnv: false }).stdout,

    makeRepo(folder) {
      write(join(folder, 'README.md'), 'hello\n');
      world.git(folder, 'init', '-q', '-b', 'main');
      world.git(folder, 'add', '.');
      world.git(folder, 'commit', '-qm', 'first');
      return folder;
    },

    addWorktree(name, path = join(dataHome, 'worktrees', 'acme', 'app', name), from = repo) {
      world.git(from, 'worktree', 'add', '-q', '-b', name, path);
      return path;
    },

    /** Rewrites the settings file. A key set to undefined is left out. */
    configure(changes) {
      world.settings = { ...world.settings, ...changes };
      write(join(home, '.config', 'agor-sandbox', 'config.yaml'), stringify(world.settings));
    },

    /** A prompt's payload. `params` and `fields` are laid over it. */
    payload: (params = {}, fields = {}) => ({
      command: 'prompt',
      sessionToken: tokenFor('user-1'),
      daemonUrl: world.daemon.url,
      params: {
        sessionId: randomUUID(),
        taskId: randomUUID(),
        prompt: 'Hello.',
        cwd: world.worktree,
        ...params,
      },
      ...fields,
    }),

    /** Runs the built command. Options are execa's, with `env` added to the world's. */
    cli: (args, { nodeArgs = [], ...options } = {}) =>
      execa(program, [...prefix, ...world.wrappers, process.execPath, ...nodeArgs, '--', world.bin, ...args], {
        cwd: root,
        reject: false,
        extendEnv: false,
        ...('input' in options || 'stdin' in options || 'inputFile' in options ? {} : { stdin: 'ignore' }),
        ...options,
        env: { ...env, ...options.env },
      }),

    launch: (payload, args = [], options = {}) => world.cli(args, { input: JSON.stringify(payload), ...options }),

    /** Sends a shell script as a prompt's agent, for a test that expects the launch may never get that far. */
    tryGuest: (script, params = {}, args = []) => world.launch(world.payload({ script, ...params }), args),

    /** Runs a shell script as a prompt's agent. The test fails if the guest neither left its mark nor printed. */
    inGuest(script, params = {}, args = []) {
      const [mark, { stack }] = [`ran-${randomUUID()}`, new Error()];
      const running = world.tryGuest(script, { ...params, mark }, args);
      void running.then(({ stdout, stderr }) => {
        const agents = join(world.stateDir, 'agents');
        const marks = list(agents)
          .map((name) => join(agents, name, 'cache', mark))
          .filter(existsSync);
        for (const folder of marks) rmSync(folder, { recursive: true });
        if (marks.length === 0 && !stdout) t.fail(`the guest did not run, ${stack.split('\n')[2].trim()}`, { stderr });
      });
      return running;
    },

    /** Runs a shell script as one of Agor's upkeep commands, on the host. */
    upkeep: (script, cwd = world.worktree, command = 'git.branch.add') =>
      world.launch({ command, params: { repoPath: cwd, script: `cd '${cwd}' && ${script}` } }),

    /** Starts a task that runs `script`, waits for `finish()`, and then runs `rest`. */
    async liveTask(script = 'true', { rest = 'true', pollSeconds = 0.05, args, ...params } = {}) {
      // Of the host's git directory, every guest sees the objects.
      const go = join(world.gitDir, 'objects', `go-${randomUUID()}`);
      const isThere = `test -e ${go} -o -e ${go.replace(world.gitDir, '/run/agor-sandbox/git')}`;
      const paused = `set -e; ${script}; echo running; until ${isThere}; do sleep ${pollSeconds}; done; ${rest}`;
      const running = world.inGuest(paused, params, args);
      await printed(running, 'running');
      const finish = () => {
        write(go, '');
        return running;
      };
      return { pid: running.pid, finish };
    },

    async plan(payload = world.payload(), args = [], options = {}) {
      const result = await world.launch(payload, ['--dry-run', '--json', ...args], options);
      if (result.exitCode !== 0) throw new Error(`the dry run failed: ${result.stderr}`);
      return JSON.parse(result.stdout);
    },

    leases: () =>
      list(join(world.stateDir, 'leases'))
        .filter((name) => name.endsWith('.json'))
        .map((name) => JSON.parse(read(join(world.stateDir, 'leases', name)))),

    /** Whatever launches have left behind. */
    leftovers: () => [
      ...(acq?.sandboxes() ?? []).map((name) => `sandbox ${name}`),
      ...(acq?.secrets() ?? []).map((secret) => `secret ${JSON.stringify(secret)}`),
      ...['leases', 'run', 'guard', 'copies', 'carrying'].flatMap((folder) =>
        list(join(world.stateDir, folder)).map((name) => `${folder}/${name}`),
      ),
      ...['locks', 'creation-locks'].flatMap((folder) => list(join(home, '.microsandbox/run', folder))),
      ...processesMentioning(root).map(({ argv }) => `process ${argv}`),
    ],

    /** For a launcher that was killed, and so could not wait for the teardown itself. */
    async untilClean() {
      await until('nothing is left', () => world.leftovers().length === 0).catch(() => {});
      return world.leftovers();
    },
  };

  copyFileSync(join(PROJECT, 'test', 'stand-ins', 'executor.cjs'), world.executor);
  write(join(home, '.gitconfig'), '[user]\n\tname = Test Operator\n\temail = operator@example.test\n');
  write(join(dataHome, 'agor.db'), 'the database');
  if (usesProxy) write(join(root, 'bin', 'nft'), '#!/bin/sh\nexit 1\n', 0o755);
  world.makeRepo(repo);
  world.worktree = world.addWorktree('feature');
  const keyFile = backend === 'sbx' || (isQuick && !acq) ? undefined : world.keyFile;
  // No test may dial the real USAi, so its address is a closed port of this host unless the test starts an endpoint.
  const usaiUrl = 'https://localhost:9/api/v1';
  world.configure({
    backend,
    executor: world.executor,
    'acq-bin': acq?.bin,
    'usai-key-file': keyFile,
    'usai-url': usaiUrl,
    ...extra,
  });
  return world;
}

/**
 * For tests that are about neither keys nor users. On `local` it has no key, and so makes no certificate. On acq the
 * image's user has the host's ids, so the stand-in boots only once.
 */
export function makeQuickWorld(t, options) {
  return makeWorld(t, { isQuick: true, ...options });
}
