import { mkdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { usualOrFull } from '../support/breadth.js';
import { makeWorld, read, tokenFor, write } from '../support/world.js';

function link(target, path) {
  mkdirSync(join(path, '..'), { recursive: true });
  symlinkSync(target, path);
}

t.test("only the payload's tool has its API opened", async (t) => {
  const world = await makeWorld(t, { backend: 'sbx' });
  const hosts = async (tool) =>
    (await world.plan(world.payload({ tool }))).allow.filter(
      (entry) => !/^(localhost|host.docker.internal):/.test(entry),
    );
  t.same(await hosts('claude-code'), ['api.anthropic.com']);
  t.same(await hosts('codex'), ['api.openai.com']);
  t.same(await hosts('gemini'), ['generativelanguage.googleapis.com']);
  t.same(await hosts('opencode'), []);
  t.match((await world.plan(world.payload({ tool: 'Codex' }))).warnings, [/no API host is known for the tool "Codex"/]);
});

for (const backend of usualOrFull(['local'], ['local', 'msb'])) {
  t.test(`${backend}: the tool's program is on the guest's PATH, and cannot be changed`, async (t) => {
    const world = await makeWorld(t, { backend });
    const lone = write(join(world.home, '.local/share/claude/versions/2.0'), '#!/bin/sh\necho lone\n', 0o755);
    const packaged = write(
      join(world.home, 'npm/lib/node_modules/@openai/codex/bin/codex.js'),
      '#!/usr/bin/env node\nrequire("../lib.js")',
      0o755,
    );
    write(join(packaged, '../../lib.js'), 'console.log("packaged")');
    link(lone, join(world.root, 'bin/claude'));
    link(packaged, join(world.root, 'bin/codex'));
    const use = (name) => `${name}; (echo >> "$(which ${name})") 2>/dev/null && echo changed; true`;
    t.equal((await world.inGuest(use('claude'), { tool: 'claude-code' })).stdout, 'lone');
    t.equal(
      (await world.inGuest(`${use('codex')}; echo $AGOR_CODEX_SANDBOX_MODE; which claude`, { tool: 'codex' })).stdout,
      'packaged\ndanger-full-access',
    );
  });

  t.test(`${backend}: state is kept for each user and worktree`, async (t) => {
    const world = await makeWorld(t, { backend });
    const script =
      'for folder in $XDG_DATA_HOME $XDG_CACHE_HOME $CLAUDE_CONFIG_DIR $CODEX_HOME ~/.gemini; do printf x >> $folder/turns; cat $folder/turns; echo; done | sort -u';
    const turns = async (user, cwd = world.worktree) =>
      (
        await world.launch(
          world.payload({ script, cwd }, { sessionToken: tokenFor(user), env: { CODEX_HOME: '/host' } }),
        )
      ).stdout;
    t.same(
      [await turns('ann'), await turns('ann'), await turns('../bob'), await turns('ann', world.addWorktree('other'))],
      ['x', 'xx', 'x', 'x'],
    );
  });

  t.test(`${backend}: the uploads that a prompt names are readable, and no others`, async (t) => {
    const world = await makeWorld(t, { backend });
    const global = join(world.dataHome, 'uploads');
    const temp = join(world.root, 'tmp/agor-uploads');
    const files = [`${global}/my notes_1.txt`, `${temp}/shot_2.png`, `${global}/other_3.txt`, `${temp}/shot_2`].map(
      (path) => write(path, `${path}\n`),
    );
    symlinkSync(join(world.dataHome, 'agor.db'), `${global}/link_4`);
    const prompt = `See @"${files[0]}" and ${files[1]}, ${global}/link_4 and ${global}/../agor.db.`;
    const script = `cat ${[...files, `${global}/link_4`].map((path) => `"${path}"`).join(' ')} 2>/dev/null; (echo >> "${files[0]}") 2>/dev/null; true`;
    const { stdout } = await world.launch(world.payload({ prompt, script }), [], {
      env: { TMPDIR: join(world.root, 'tmp') },
    });
    t.same(stdout.split('\n'), files.slice(0, 2));
    t.equal(read(files[0]), `${files[0]}\n`);
  });
}

t.test("new Agor: only the tool's managed package is mounted, and a user's variables cannot move it", async (t) => {
  const world = await makeWorld(t);
  const tools = join(world.dataHome, 'agentic-tools');
  for (const path of [
    `${tools}/0.26.10/claude-code`,
    `${tools}/0.26.10/codex`,
    `${world.root}/theirs/0.26.10/claude-code`,
  ])
    write(`${path}/file`, '');
  const env = {
    AGOR_VERSION: '0.26.10',
    AGOR_AGENTIC_TOOLS_DIR: `${world.root}/theirs`,
    AGOR_USER_ENV_KEYS: 'AGOR_AGENTIC_TOOLS_DIR',
  };
  const script = 'echo $AGOR_MANAGED_AGENTIC_TOOLS $AGOR_AGENTIC_TOOLS_DIR/$AGOR_VERSION/*/file';
  const { stdout } = await world.launch(
    world.payload({ tool: 'claude-code', script }, { executorMode: 'autonomous', env }),
  );
  t.equal(stdout, `1 ${tools}/0.26.10/claude-code/file`);
});

t.test('the executor is found behind agor on PATH, and only its code is mounted', async (t) => {
  const world = await makeWorld(t, { settings: { executor: undefined } });
  const mounted = async (args, folder) =>
    (await world.plan(undefined, args)).mounts.filter(({ path }) => path.startsWith(folder));
  const installed = join(world.root, 'npm/lib/node_modules/agor-live');
  write(join(installed, 'package.json'), '{"name":"agor-live"}');
  write(join(installed, 'dist/executor/cli.js'), read(world.executor));
  link(write(join(installed, 'bin/agor.js'), '', 0o755), join(world.root, 'bin/agor'));
  t.equal((await world.inGuest('echo ran')).stdout, 'ran');
  t.same(await mounted([], join(world.root, 'npm')), [{ path: installed, readOnly: true }]);

  const checkout = join(world.root, 'checkout');
  for (const file of ['packages/executor/dist/cli.js', 'node_modules/x', '.env']) write(join(checkout, file), '');
  const expected = ['packages', 'node_modules'].map((name) => ({ path: join(checkout, name), readOnly: true }));
  t.same(await mounted(['--executor', checkout], checkout), expected);
  t.same(await mounted(['--executor', join(checkout, 'packages/executor/dist/cli.js')], checkout), expected);
});
