import { symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import t from 'tap';
import { usualOrFull } from '../support/breadth.js';
import { makeQuickWorld, read, write } from '../support/world.js';

const program = (path, text) => write(path, `#!/bin/sh\necho ${text}\n`, 0o755);

for (const backend of usualOrFull(['local'], ['local', 'msb'])) {
  t.test(`${backend}: a mounted folder on PATH is found by name, and --home shows a file in place`, async (t) => {
    const world = await makeQuickWorld(t, { backend });
    program(join(world.home, 'tools/bin/lint'), 'linted');
    program(join(world.home, 'unmounted/other'), 'no');
    for (const path of ['.config/tool/rc', '.toolrc']) write(join(world.home, path), `${path}\n`);
    const script =
      'lint; command -v other; cat ~/.config/tool/rc ~/.toolrc; (echo x >> ~/.toolrc) 2>/dev/null || echo read-only';
    const args = ['--mount', '~/tools:ro', '--home', '.config/tool', '--home', '~/.toolrc'];
    const env = { PATH: `${world.home}/unmounted:${world.home}/tools/bin:${world.env.PATH}` };
    t.equal(
      (await world.launch(world.payload({ script }), args, { env })).stdout,
      'linted\n.config/tool/rc\n.toolrc\nread-only',
    );
  });

  t.test(`${backend}: toolchains come with their variables and without their credentials`, async (t) => {
    const world = await makeQuickWorld(t, { backend });
    const inHome = (path) => join(world.home, path);
    for (const version of ['v18.20.1', 'v9.1.0', 'v24.0.0'])
      program(inHome(`.nvm/versions/node/${version}/bin/node`), version);
    write(inHome('.nvm/alias/default'), '18\n');
    program(inHome('.pyenv/shims/python3'), '$PYENV_ROOT');
    program(inHome('.cargo/bin/cargo'), '$RUSTUP_HOME');
    write(inHome('.rustup/settings.toml'), '');
    const token = write(inHome('.cargo/credentials.toml'), 'token = "secret"\n');
    program(inHome('.sdkman/candidates/java/21/bin/java'), '$JAVA_HOME');
    symlinkSync('21', inHome('.sdkman/candidates/java/current'));
    program(inHome('sdk/go1.24/bin/go'), 'go');
    const { stdout } = await world.inGuest(`node; python3; cargo; java; go; cat ${token}`, {}, [
      '--toolchain',
      'node,python,rust,java,go',
    ]);
    t.same(stdout.split('\n'), [
      'v18.20.1',
      ...['.pyenv', '.rustup', '.sdkman/candidates/java/current'].map(inHome),
      'go',
    ]);
    t.match(
      (await world.cli(['init'])).stderr,
      'init --write --toolchain node --toolchain python --toolchain rust --toolchain java --toolchain go',
    );
  });
}

t.test('package caches last between turns, for one user', async (t) => {
  const world = await makeQuickWorld(t);
  const places =
    '"$(npm config get cache)" ~/.cargo/registry ~/.m2/repository $GOMODCACHE $XDG_CACHE_HOME/pip ~/.cache/puppeteer';
  await world.inGuest(`for cache in ${places}; do mkdir -p $cache; echo kept > $cache/package; done`);
  t.equal((await world.inGuest(`for cache in ${places}; do cat $cache/package; done | grep -c kept`)).stdout, '6');
});

t.test('a tool that the agent installs as it was told is found by name', async (t) => {
  const world = await makeQuickWorld(t);
  write(join(world.worktree, 'tool/package.json'), '{"name":"tool","version":"1.0.0","bin":"run"}');
  program(join(world.worktree, 'tool/run'), 'ran');
  const script = `eval "$(grep -o 'npm install -g[^\`]*' $AGOR_SANDBOX_CONTEXT) --offline --silent ./tool"; tool
    for bin in .cargo go; do install -D tool/run ~/$bin/bin/by$bin; by$bin; done`;
  t.equal((await world.inGuest(script)).stdout, 'ran\nran\nran');
});

t.test('--home shows a cache or a data folder where the XDG variables lead, for as long as it is set', async (t) => {
  const world = await makeQuickWorld(t);
  const places = '$XDG_CACHE_HOME/browsers/file $XDG_DATA_HOME/fonts/deep/file';
  const fill = `for file in ${places}; do mkdir -p $(dirname $file); echo own > $file; done`;
  const paths = ['.cache/browsers', '.local/share/fonts/deep'];
  for (const path of paths) write(join(world.home, path, 'file'), 'host\n');
  const args = paths.flatMap((path) => ['--home', path]);
  await world.inGuest(fill);
  t.match(await world.inGuest(`${fill}; cat ${places} ~/.cache/browsers/file`, {}, args), {
    stdout: /^host\nhost\nhost$/,
    stderr: /Read-only/,
  });
  t.equal((await world.inGuest(`cat ${places}`)).stdout, 'own\nown', "the agent's own come back");
  t.equal((await world.inGuest(`cat ${places}`)).stdout, 'own\nown', 'and stay');

  const outside = dirname(write(join(world.root, 'outside/deep/file'), 'kept\n'));
  write(`${outside}.linked`, '');
  await world.inGuest(`rm -r $XDG_DATA_HOME/fonts; ln -s ${dirname(outside)} $XDG_DATA_HOME/fonts`, {}, args);
  t.equal((await world.inGuest(`cat ${places}`, {}, args)).stdout, 'host\nhost');
  t.equal(read(join(outside, 'file')), 'kept\n', "the host follows none of a task's links");
});

t.test('--hide keeps files from the guest, and no git command or trick damages or uncovers them', async (t) => {
  const world = await makeQuickWorld(t, { settings: { hide: ['.env*', 'keys/', 'local.yml'] } });
  const file = (path, text) => write(join(world.worktree, path), text);
  for (const path of ['.env.example', 'local.yml']) file(path, 'public\n');
  world.git(world.worktree, 'add', '.');
  world.git(world.worktree, 'commit', '-qm', 'examples');
  const hidden = ['.env', 'app/deep/.env.local', 'keys/one', 'local.yml'].map((path) => file(path, 'private\n'));
  const script = `grep -Rl private . ; rm -rf .env keys; mv app moved; echo x > .env; git clean -fdxq; git stash -uq
    echo work > work; git add -A; git commit -qm work; git add -f .env; git init -q app/deep; git show --format= --name-only`;
  t.match(await world.inGuest(script), {
    stdout: /^work$/,
    stderr: /cannot hide what git has of ".env.example, local.yml"/,
  });
  t.equal((await world.inGuest('grep -Rl private .')).stdout, '', 'nor does the next turn see them');
  t.same(hidden.map(read), Array(4).fill('private\n'));
  symlinkSync(file('real', 'private\n'), join(world.worktree, '.env.link'));
  t.match(await world.tryGuest('cat real'), { exitCode: 5, stderr: /Add --hide \/real/ });
  const onAcq = await makeQuickWorld(t, { backend: 'msb' });
  t.match(await onAcq.tryGuest('echo ran', {}, ['--hide', '.env']), {
    exitCode: 5,
    stderr: /--hide does not work on msb/,
  });
});

t.test('a box works in a submodule', async (t) => {
  const world = await makeQuickWorld(t);
  const library = world.makeRepo(join(world.root, 'library'));
  world.git(world.repo, '-c', 'protocol.file.allow=always', 'submodule', 'add', '-q', library, 'lib');
  const cwd = join(world.repo, 'lib');
  const { stdout: box } = await world.cli(['box', 'create'], { cwd });
  const result = await world.cli([
    'box',
    'exec',
    box,
    '--',
    'sh',
    '-c',
    'touch new; git add new; git commit -qm inside',
  ]);
  await world.cli(['box', 'stop', box]);
  t.match(result, { exitCode: 0, stderr: /^$/ });
  t.same([world.git(cwd, 'log', '-1', '--format=%s'), world.git(cwd, 'status', '--short')], ['inside', '']);
});
