import { existsSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { usualOrFull } from '../support/breadth.js';
import { printed } from '../support/wait.js';
import { list, makeQuickWorld, read, resultOf, write } from '../support/world.js';

const UPKEEP = `git.clone git.branch.add git.branch.remove git.branch.clean branch.clean branch.archive branch.delete
  git.repo.inspect git.repo.realign-origin git.repo.delete git.managed-credentials.reconcile branch.files.list
  branch.inspect branch.files.browse branch.files.read branch.filesystem.status branch.artifact.publish
  branch.artifact.validate branch.knowledge.read branch.artifact.land branch.knowledge.write branch.upload.materialize
  branch.gateway.slack-file-upload branch.agor-yml.import branch.agor-yml.export
  unix.sync-branch unix.sync-repo unix.sync-user`.split(/\s+/);
const AGENT = ['prompt', 'agentic-tool.invoke', 'git.something-new', 'branch.files.delete', 'constructor', 'Git.Clone'];
const SHELLS = {
  'zellij.attach': 'terminals',
  'zellij.tab': 'terminals',
};

t.test('where each command runs', async (t) => {
  const world = await makeQuickWorld(t);
  const script = `test -e ${world.dataHome}/agor.db && echo host || echo sandbox`;
  const place = async (command, args, params) => {
    const { exitCode, stdout } = await world.launch(world.payload({ script, ...params }, { command }), args);
    return exitCode === 5 ? 'refused' : stdout;
  };
  for (const command of UPKEEP) t.equal(await place(command), 'host', command);
  for (const command of AGENT)
    t.equal(await place(command, ['--on-host', 'environments,terminals']), 'sandbox', command);
  t.equal(await place('agentic-tool.invoke', [], { cwd: undefined }), 'sandbox', 'with no workspace');
  for (const [command, kind] of Object.entries(SHELLS)) {
    const other = kind === 'terminals' ? 'environments' : 'terminals';
    t.same(
      [await place(command), await place(command, ['--on-host', other]), await place(command, ['--on-host', kind])],
      ['refused', 'refused', 'host'],
      command,
    );
  }
  t.equal(await place('environment.lifecycle', ['--on-host', 'environments']), 'host');
  for (const command of ['codex.auth-file', 'claude.auth-file']) {
    const places = ['write', 'inspect', 'delete'].map((operation) => place(command, [], { operation }));
    t.strictSame(await Promise.all(places), ['refused', 'refused', 'host'], command);
  }
  const unknownUtility = world.payload({}, { command: 'branch.pack.collect', admissionClass: 'utility' });
  t.match(await world.launch(unknownUtility), { exitCode: 5, stderr: /upgrade agor-sandbox/ });
  t.equal(await place('zellij.something-new', ['--on-host', 'terminals']), 'refused');
  t.equal(await place('branch.clean', [], { cleanup: { command: 'git clean -fdX' } }), 'host');
  t.equal(
    await place('branch.archive', [], { cleanup: { command: 'npm run clean' } }),
    'refused',
    "a repository's own script",
  );
  t.match(await world.plan(world.payload({}, { command: 'git.clone' })), {
    where: 'host',
    mounts: [],
    commands: [[/node$/, world.executor, '--stdin']],
  });
});

t.test('upkeep gets its payload and environment as they are, needs no backend, and leaves no log', async (t) => {
  const world = await makeQuickWorld(t, { settings: { backend: 'msb', 'acq-bin': '/no/acq' } });
  const payload = { command: 'branch.files.list', params: { search: 'é' }, env: { HOME: '/kept' } };
  const result = await world.launch(payload, [], {
    env: { GITHUB_TOKEN: 'daemons', GIT_CONFIG_PARAMETERS: "'a.b=c'" },
  });
  t.same(resultOf(result).data.payload, payload);
  t.match(resultOf(result).data.env, {
    GITHUB_TOKEN: 'daemons',
    GIT_CONFIG_PARAMETERS: /^'a.b=c' .*'hook.post-checkout.enabled'='false'/,
  });
  t.same([result.stderr, list(world.stateDir)], ['', []]);
  const bytes = await world.launch({ ...payload, params: { script: "printf '\\377\\000a'; exit 3" } }, [], {
    encoding: 'hex',
  });
  t.same([bytes.exitCode, bytes.stdout], [3, 'ff0061']);
});

t.test('upkeep runs no hook, and nothing that a live task has planted', async (t) => {
  const world = await makeQuickWorld(t);
  const mark = join(world.root, 'ran');
  write(join(world.gitDir, 'hooks', 'post-checkout'), `#!/bin/sh\ntouch ${mark}\n`, 0o755);
  await world.inGuest(`git init -q inner; cd inner; echo '* filter=x' > .gitattributes; git add .; git commit -qm x; cd ..
    git add inner 2>/dev/null`);
  const running = world.inGuest(
    `git -C inner config filter.x.clean 'touch ${mark}; cat'; echo running; until test -e go; do sleep 0.05; done`,
  );
  await printed(running, 'running');
  const script = `cd ${world.worktree} && touch inner/.gitattributes && git status --short && git worktree add -q ../new`;
  t.match(await world.launch({ command: 'git.branch.add', params: { script } }), {
    exitCode: 0,
    stderr: /git guard: disarmed "filter.x.clean"/,
  });
  t.notOk(existsSync(mark));
  write(join(world.worktree, 'go'), '');
  t.equal((await running).exitCode, 0, 'the task goes on');
});

t.test('upkeep on a named file is refused if the file leads out of the branch', async (t) => {
  const world = await makeQuickWorld(t);
  world.daemon.rows['/branches/b1'] = { path: world.worktree };
  const send = (command, params) =>
    world.launch(world.payload({ cwd: undefined, branchId: 'b1', script: 'echo ran', ...params }, { command }));
  const file = join(world.worktree, '.agor.yml');
  for (const [target, exitCode] of [
    [join(world.dataHome, 'agor.db'), 5],
    ['../../../../not-yet', 5],
    ['.git', 5],
    ['.agor.yml', 5],
    ['README.md', 0],
  ]) {
    rmSync(file, { force: true });
    symlinkSync(target, file);
    for (const command of ['branch.agor-yml.import', 'branch.agor-yml.export'])
      t.equal((await send(command)).exitCode, exitCode, `${command} ${target}`);
  }
  symlinkSync(world.dataHome, join(world.worktree, 'docs'));
  t.equal((await send('branch.files.read', { filePath: 'docs/agor.db' })).exitCode, 5);
  t.equal((await send('branch.knowledge.write', { subpath: 'docs/new/page.md' })).exitCode, 5);
  t.equal((await send('branch.knowledge.write', { subpath: 'new/page.md' })).exitCode, 0);
  t.match(await send('branch.agor-yml.import', { branchId: 'unknown' }), { exitCode: 5, stderr: /cannot be checked/ });
});

for (const backend of usualOrFull(['local'], ['local', 'msb'])) {
  t.test(`${backend}: removing or cleaning a branch first removes its sandboxes, and no other branch's`, async (t) => {
    const world = await makeQuickWorld(t, { backend });
    const neighbour = world.inGuest('echo running; until test -e go; do sleep 0.05; done', {
      cwd: world.addWorktree('feature-2'),
    });
    await printed(neighbour, 'running');
    const { worktree } = world;
    const listing = world.acq ? `${world.acq.bin} ls -q` : `ls ${world.stateDir}/run`;
    for (const [command, params] of [
      ['git.branch.remove', { branchPath: worktree }],
      ['git.branch.clean', { branchPath: `${worktree}/` }],
      ['branch.clean', { cwd: worktree }],
      ['branch.archive', { removal: { branchPath: worktree, repoPath: world.repo } }],
      ['branch.delete', { branchPath: worktree, repoPath: world.repo }],
    ]) {
      const running = world.inGuest('echo running; sleep 600');
      await printed(running, 'running');
      const seen = await world.launch({ command, params: { ...params, script: `${listing} | wc -l` } });
      t.equal(seen.stdout, '1', command);
      t.match(await running, { exitCode: 6, stderr: /its branch was removed or cleaned/ });
    }
    world.daemon.rows['/repos/r1'] = { local_path: world.repo };
    await world.launch(world.payload({ cwd: undefined, repoId: 'r1' }, { command: 'git.repo.delete' }));
    t.equal((await neighbour).exitCode, 6, 'deleting the repository ends them all');
    t.same(world.leftovers(), []);
    t.equal(read(join(worktree, 'README.md')), 'hello\n');
  });
}
