import { join } from 'node:path';
import t from 'tap';
import { write } from '../support/world.js';
import { makeBoxWorld } from './support.js';

/** It says what it was given, and counts its runs where Claude Code keeps its conversations. */
const CLAUDE = `#!/bin/sh
echo run >>$CLAUDE_CONFIG_DIR/runs
echo "$1 $AGOR_SANDBOX_LABEL $(wc -l <$CLAUDE_CONFIG_DIR/runs) $(cat $CLAUDE_CONFIG_DIR/CLAUDE.md) $ANTHROPIC_API_KEY"`;
const WITH_KEY = { env: { ANTHROPIC_API_KEY: 'real-key-of-the-shell' } };

async function makeAgentWorld(t, backend) {
  const world = await makeBoxWorld(t, { backend });
  write(join(world.root, 'bin/claude'), CLAUDE, 0o755);
  write(join(world.home, '.claude/CLAUDE.md'), 'my-rule');
  return world;
}

t.test(
  "local: an agent in a box has its program, settings, key and conversations, and the box's other commands none",
  async (t) => {
    const world = await makeAgentWorld(t, 'local');
    await world.create('--label', 'dev');
    t.match((await world.box(['exec', 'dev', '--', 'claude', 'hi'], WITH_KEY)).stdout, /^hi dev 1 my-rule fake_value_/);
    const { run } = await world.json(['run', 'dev', '--', 'claude', 'again'], WITH_KEY);
    t.match((await world.follow(run)).stdout, /^again dev 2 my-rule fake_value_/);
    const other = 'cat ~/.claude/runs; echo "[$ANTHROPIC_API_KEY]"; grep -c . ~/.gitconfig >/dev/null';
    t.match(await world.sh('dev', other, WITH_KEY), { stdout: /^\[\]$/, stderr: /No such file/ });
    t.match((await world.cli(['run', '--', 'claude'], { cwd: world.worktree })).stdout, / 3 my-rule/);
  },
);

t.test('msb: a box has an agent if it was made for it, and otherwise says how', async (t) => {
  const world = await makeAgentWorld(t, 'msb');
  await Promise.all([world.create('--label', 'plain'), world.create('--label', 'dev', '--agent', 'claude')]);
  t.match((await world.box(['exec', 'dev', '--', 'claude', 'hi'], WITH_KEY)).stdout, /^hi dev 1 my-rule fake_value_/);
  t.match(await world.box(['exec', 'plain', '--', 'claude']), { exitCode: 127, stderr: /--agent claude/ });
  t.match(await world.box(['create', '--agent', 'vim']), { exitCode: 2, stderr: /one of claude, codex, opencode/ });
});

t.test("each box of a fanout runs the agent with the caller's key, also one that was queued", async (t) => {
  const world = await makeAgentWorld(t, 'local');
  const { plan } = await world.json(
    ['fanout', '--labels', 'a,b', '--max-active', '1', '--wait', '--', 'claude', 'go'],
    WITH_KEY,
  );
  t.match(
    (await world.box(['plans', 'output', plan.id])).stdout,
    /go a 1 my-rule fake_value_.*go b 1 my-rule fake_value_/s,
  );
});
