import { existsSync } from 'node:fs';
import { join } from 'node:path';
import t from 'tap';
import { usualOrFull } from '../support/breadth.js';
import { printed } from '../support/wait.js';
import { DRIVERS, list, makeQuickWorld, read, tokenFor, write } from '../support/world.js';

const transcripts = (id) => [
  `$CLAUDE_CONFIG_DIR/projects/app/${id}.jsonl`,
  `$CLAUDE_CONFIG_DIR/projects/app/${id}/subagents/one.jsonl`,
  `$CODEX_HOME/sessions/2026/12/01/rollout-${id}.jsonl`,
  `$GEMINI_CLI_HOME/.gemini/tmp/app/chats/${id}.json`,
];
const append = (text, paths) => paths.map((path) => `mkdir -p $(dirname ${path}); printf ${text} >> ${path};`).join('');
/** Prints each different content once. A missing file is "none". */
const show = (paths) =>
  `for file in ${paths.join(' ')}; do cat $file 2>/dev/null || printf none; echo; done | sort -u;`;
const speak = (text, id) => append(text, transcripts(id)) + show(transcripts(id));
const WAIT = 'echo running >&2; until test -e go; do sleep 0.05; done;';

const turn = (world, user, sessionId, script, params, env) =>
  world.launch(world.payload({ sessionId, script, ...params }, { sessionToken: tokenFor(user), env }));

for (const backend of usualOrFull(['local'], DRIVERS)) {
  t.test(`${backend}: whoever prompts or forks a session continues its conversation`, async (t) => {
    const world = await makeQuickWorld(t, { backend });
    const said = [];
    for (const user of ['ann', 'bob', 'ann']) said.push((await turn(world, user, 's', speak(user, 'first'))).stdout);
    t.same(said, ['ann', 'annbob', 'annbobann']);
    world.daemon.rows['/sessions/fork'] = { genealogy: { forked_from_session_id: 's' } };
    t.equal((await turn(world, 'cy', 'fork', speak('cy', 'first'))).stdout, 'annbobanncy');
    t.equal(
      (await turn(world, 'cy', 's', show(transcripts('first')))).stdout,
      'annbobann',
      'a fork leaves it as it was',
    );
    t.equal((await turn(world, 'dee', 'other', show(transcripts('first')))).stdout, 'none');
  });
}

for (const backend of usualOrFull(['local'], DRIVERS)) {
  t.test(`${backend}: two sessions at once share no folder, and each keeps its conversation`, async (t) => {
    const world = await makeQuickWorld(t, { backend });
    await turn(world, 'ann', 'b', speak('1', 'b') + append('login', ['$CODEX_HOME/auth.json']));
    const script = (id) => `${speak('2', id)} cat $CODEX_HOME/auth.json; ${WAIT}`;
    const first = turn(world, 'ann', 'a', script('a'));
    await printed(first, 'running', 'stderr');
    const second = turn(world, 'ann', 'b', script('b'));
    await printed(second, 'running', 'stderr');
    const writable = world.leases().flatMap(({ plan }) => plan.mounts.filter(({ readOnly }) => !readOnly));
    // The private git directory is the worktree's, which they do share.
    const isOwn = (path) => path.startsWith(world.stateDir) && !path.startsWith(join(world.stateDir, 'git'));
    const inState = writable.map(({ path }) => path).filter(isOwn);
    t.equal(new Set(inState).size, inState.length);
    write(join(world.worktree, 'go'), '');
    t.same([(await first).stdout, (await second).stdout], ['2\nlogin', '12\nlogin']);
    t.equal((await turn(world, 'ann', 'b', show(transcripts('b')))).stdout, '12');
    t.equal((await turn(world, 'bob', 'a', show(transcripts('a')))).stdout, '2');
    await world.cli(['gc', '--forget', world.worktree]);
    t.same(
      ['agents', 'conversations'].flatMap((name) => list(join(world.stateDir, name))),
      [],
    );
  });

  t.test(`${backend}: a read-only Codex session cannot write`, async (t) => {
    const world = await makeQuickWorld(t, { backend });
    const extra = join(write(join(world.root, 'extra/file'), ''), '..');
    world.configure({ mount: extra });
    const script = `for file in made ${world.gitDir}/made ${extra}/made; do touch $file 2>/dev/null && echo wrote; done | wc -l`;
    for (const [sandboxMode, count] of Object.entries({ 'read-only': '0', 'workspace-write': '3' })) {
      world.daemon.rows['/sessions/s'] = { permission_config: { codex: { sandboxMode } } };
      t.equal((await turn(world, 'ann', 's', script, { tool: 'codex' })).stdout, count, sandboxMode);
    }
  });
}

t.test("when the daemon does not tell a session's mode, Codex keeps its own sandbox", async (t) => {
  const world = await makeQuickWorld(t);
  const payload = world.payload({ tool: 'codex', script: 'echo "[$AGOR_CODEX_SANDBOX_MODE]"' });
  t.match(await world.launch({ ...payload, sessionToken: undefined }), {
    stdout: '[]',
    stderr: /own sandbox stays on/,
  });
});

t.test('a user leaves another nothing but the transcripts of the session that they prompted', async (t) => {
  const world = await makeQuickWorld(t);
  const own = [
    ...['.credentials.json', 'settings.json', 'projects/app/memory/MEMORY.md', 'projects/app/hook.sh'].map(
      (path) => `$CLAUDE_CONFIG_DIR/${path}`,
    ),
    ...['$CODEX_HOME/auth.json', '$CODEX_HOME/config.toml', '$CODEX_SQLITE_HOME/state_5.sqlite'],
    ...['~/.gemini/settings.json', '$XDG_DATA_HOME/opencode/auth.json', '$XDG_CACHE_HOME/node/code'],
  ];
  await turn(world, 'ann', 'private', speak('ann', 'private'));
  const linked = '$CLAUDE_CONFIG_DIR/projects/app/linked.jsonl';
  const plant = `${append('planted', [...own, ...transcripts('private'), ...transcripts('shared')])}
    ln -s ${world.dataHome}/agor.db ${linked}`;
  await turn(world, 'reader', 'shared', plant, { principalBranchAccess: 'read' });
  t.equal(
    (await turn(world, 'ann', 'shared', show([...own, linked]) + show(transcripts('shared')))).stdout,
    'none\nplanted',
  );
  t.equal((await turn(world, 'ann', 'private', show(transcripts('private')))).stdout, 'ann');
});

t.test('the host follows no link that a task left in the place of a transcript or its folder', async (t) => {
  const world = await makeQuickWorld(t);
  const outside = write(join(world.root, 'outside/app/s.jsonl'), 'of the host');
  const swap = `rm -rf $CLAUDE_CONFIG_DIR/projects; ln -s ${world.root}/outside $CLAUDE_CONFIG_DIR/projects`;
  const [claude] = transcripts('s');
  await turn(world, 'ann', 's', append('ann', [claude]));
  await turn(world, 'bob', 'own', swap);
  t.equal((await turn(world, 'bob', 's', show([claude]))).stdout, 'ann');
  t.same([read(outside), existsSync(join(world.root, 'outside/app/s'))], ['of the host', false]);
  await turn(world, 'bob', 'own', swap);
  t.equal((await turn(world, 'cy', 's', show([claude]))).stdout, 'none');
});

t.test("the tools' homes are in kept state, whatever the daemon sent", async (t) => {
  const world = await makeQuickWorld(t);
  const env = { GEMINI_CLI_HOME: '/host', CODEX_SQLITE_HOME: '/host' };
  const files = ['$GEMINI_CLI_HOME/file', '$CODEX_SQLITE_HOME/file'];
  await turn(world, 'ann', 'a', append('kept', files), {}, env);
  t.equal((await turn(world, 'ann', 'b', show(files), {}, env)).stdout, 'kept');
});
