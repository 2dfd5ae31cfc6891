import { chmodSync, cpSync, existsSync, mkdirSync, mkdtempSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { execa } from 'execa';
import t from 'tap';
import { usualOrFull } from './support/breadth.js';
import { PROJECT, WITHOUT_TAP, write } from './support/world.js';

const NOBODY = ['setpriv', '--reuid=65534', '--regid=65534', '--clear-groups'];
const isRoot = process.getuid() === 0;
const root = mkdtempSync(join(tmpdir(), 'agor-package-'));
chmodSync(root, 0o755);
t.teardown(() => rmSync(root, { recursive: true, force: true }));

function run(argv, cwd, options) {
  const [program, ...args] = [...WITHOUT_TAP, ...argv];
  return execa(program, args, { cwd, stdin: 'ignore', ...options });
}

async function install(name, source) {
  const folder = join(root, name);
  write(join(folder, 'package.json'), '{}');
  await run(['npm', 'install', '--prefer-offline', source], folder);
  return join(folder, 'node_modules', '.bin', 'agor-sandbox');
}

/** Runs a command as someone who is not root, with a home of their own. */
function asOrdinaryUser(argv, options) {
  const home = mkdtempSync(join(root, 'home-'));
  chmodSync(home, 0o777);
  const env = { HOME: home, TMPDIR: home, PATH: process.env.PATH };
  return run([...(isRoot ? NOBODY : []), ...argv], home, { env, extendEnv: false, reject: false, ...options });
}

/** The tracked files as a repository of their own, so that building it does not disturb this checkout's dist/. */
const source = join(root, 'source');
for (const file of (
  await execa('git', ['ls-files', '-z', '--cached', '--others', '--exclude-standard'], { cwd: PROJECT })
).stdout.split('\0')) {
  if (file && existsSync(join(PROJECT, file))) cpSync(join(PROJECT, file), join(source, file));
}
// To build from a git URL, npm installs every development tool. These take most of that time, and build nothing.
const notForBuilding = ['tap', 'typescript', '@biomejs/biome', '@anthropic-ai/sandbox-runtime'];
await run(['npm', 'pkg', 'delete', ...notForBuilding.map((name) => `devDependencies.${name}`)], source);
for (const args of [
  ['init', '-q'],
  ['add', '.'],
  ['-c', 'user.name=test', '-c', 'user.email=test@example.test', 'commit', '-qm', 'all'],
]) {
  await execa('git', args, { cwd: source });
}

// npm builds the package first, which takes half a minute.
for (const url of usualOrFull([], [`git+file://${source}`]))
  t.test('installed from a git URL, verify passes', async (t) => {
    const command = await install('from-git', url);
    t.match(await run([command, 'verify'], root, { reject: false }), { exitCode: 0, stdout: /6 of 6 stages passed/ });
  });

t.test('installed from npm pack', async (t) => {
  cpSync(join(PROJECT, 'dist'), join(source, 'dist'), { recursive: true });
  // npm 10, which comes with Node 22, builds the package even when it is told to run no scripts.
  symlinkSync(join(PROJECT, 'node_modules'), join(source, 'node_modules'));
  const packed = await run(['npm', 'pack', '--ignore-scripts', '--pack-destination', root], source);
  const command = await install('from-pack', join(root, packed.stdout.split('\n').at(-1)));
  t.match(packed.stderr, /dist\/main\.cjs/);

  await t.test('verify passes as root', async (t) => {
    const asRoot = isRoot ? [] : ['unshare', '--user', '--map-root-user'];
    t.match(await run([...asRoot, command, 'verify'], root, { reject: false }), {
      exitCode: 0,
      stdout: /6 of 6 stages passed/,
    });
  });

  await t.test('verify passes as an ordinary user', async (t) => {
    t.match(await asOrdinaryUser([command, 'verify']), { exitCode: 0, stdout: /6 of 6 stages passed/ });
  });

  await t.test("an ordinary user's guard sees into folders that the task locked", async (t) => {
    const executor = write(
      join(root, 'executor.sh'),
      `#!/bin/sh
      git init -q hidden/inner && git -C hidden/inner config core.fsmonitor planted && chmod 111 hidden
      git config core.pager planted && chmod 555 .git && mkdir -p ~/cache/deep && chmod 0 ~/cache`,
      0o755,
    );
    const script = `git init -q work && echo '{"command":"other","params":{"cwd":"'$PWD'/work"}}' | "$0" --backend local --executor ${executor} &&
      cat work/.git/config work/hidden/inner/.git/config && find .local/state/agor-sandbox/run -mindepth 1`;
    const { exitCode, stdout, stderr } = await asOrdinaryUser(['sh', '-c', script, command]);
    t.equal(exitCode, 0, stderr);
    t.equal(stdout.match(/\[core\]/g).length, 2);
    t.notMatch(stdout, /planted|agor-sandbox\/run/);
  });
});

t.test('where set-up may not install packages, it prints the command', async (t) => {
  const few = join(root, 'few');
  mkdirSync(few);
  for (const name of ['dirname', 'id', 'git']) await execa('ln', ['-s', (await execa('which', [name])).stdout, few]);
  const result = await run(['/bin/sh', join(source, '.ci', 'install')], root, { env: { PATH: few }, reject: false });
  t.match(result, { exitCode: 3, stderr: /sudo apt-get install -y bubblewrap$/ });
});
