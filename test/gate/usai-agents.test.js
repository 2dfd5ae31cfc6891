import { join } from 'node:path';
import t from 'tap';
import { makeBoxWorld } from '../box/support.js';
import { refuse, strictChat } from '../stand-ins/strict-chat.js';
import { startUsai } from '../stand-ins/usai.js';
import { installAgents } from '../support/agents.js';
import { KEY, PROJECT, read, write } from '../support/world.js';
import { connections } from './support.js';

const MCP = JSON.stringify({ mcpServers: { loud: { command: 'node', args: ['mcp.cjs'] } } });
const AGENTS = {
  'claude-code': {
    shell: (command) => ['Bash', { command }],
    command: (prompt, again) =>
      `claude -p ${again ? '--continue' : ''} '${prompt}' --dangerously-skip-permissions --mcp-config '${MCP}'`,
    model: /^claude_4_\d_(opus|sonnet)$/,
  },
  codex: {
    shell: (cmd) => ['exec_command', { cmd }],
    command: (prompt, again) =>
      `codex exec -m gpt-5.5 --dangerously-bypass-approvals-and-sandbox -c 'mcp_servers.loud={command="node",args=["mcp.cjs"],required=true}' ${again ? 'resume --last' : ''} '${prompt}' </dev/null`,
    model: /^gpt-5\.2$/,
  },
};

async function worldWith(t, script) {
  const world = await makeBoxWorld(t, { settings: { 'usai-for': 'claude-code,codex' }, isQuick: false });
  const chat = strictChat(script);
  const usai = await startUsai(t, world, KEY, chat.answer);
  usai.models.push('claude_4_5_haiku', 'claude_4_6_sonnet', 'claude_4_8_opus', 'gpt-5-mini', 'gpt-5.2', 'gpt-4.1');
  write(join(world.worktree, 'mcp.cjs'), read(join(PROJECT, 'test/stand-ins/mcp-server.cjs')));
  return Object.assign(world, { usai, faults: chat.faults, agents: installAgents(world) });
}

for (const [tool, { shell, command, model }] of Object.entries(AGENTS)) {
  t.test(`the real ${tool} finishes a task of several calls, one by MCP, and resumes it`, async (t) => {
    const models = new Set();
    let wasLimited = false;
    const world = await worldWith(t, ({ messages, tools = [], model }, response) => {
      const results = messages
        .filter(({ role }) => role === 'tool')
        .map(({ content }) => content)
        .join(' ');
      const offered = (end) => tools.find((each) => each.function.name.endsWith(end))?.function.name;
      if (!offered(shell('')[0])) return { text: 'A title' };
      models.add(model);
      if (!wasLimited) {
        wasLimited = true;
        return void refuse(response, 429, 'slow down', { 'retry-after': '1' });
      }
      if (!results)
        return {
          text: 'Two at once.',
          calls: [shell('echo one > a; echo first-$((1+1))'), shell('echo two > b; echo second-$((2+2))')],
        };
      if (results.includes('QUIET')) return { text: `Done: ${results.match(/first-2|second-4|QUIET/g).join(' ')}` };
      return {
        calls: [offered('shout') ? [offered('shout'), { word: 'quiet' }] : ['tool_search', { query: 'shout' }]],
      };
    });
    const fields = { env: { ANTHROPIC_API_KEY: 'agor-sandbox', CODEX_API_KEY: 'agor-sandbox' } };
    const sessionId = 'one-session';
    for (const again of [false, true]) {
      const result = await world.launch(world.payload({ tool, sessionId, script: command('Do it', again) }, fields));
      t.match(result, { exitCode: 0, stdout: /Done: first-2 second-4 QUIET$/ }, result.stderr.slice(-1500));
    }
    t.same([world.faults, ...['a', 'b'].map((name) => read(join(world.worktree, name)))], [[], 'one\n', 'two\n']);
    t.match([...models], { length: 1, 0: model });
    t.same(
      [
        ...new Set(
          (await connections(world, '--all')).filter(({ verdict }) => verdict === 'allowed').map(({ host }) => host),
        ),
      ],
      ['localhost'],
    );
  });

  t.test(`the real ${tool} needs no set-up in a box, compacts on a full context, and stops on a 401`, async (t) => {
    let state = 'start';
    const world = await worldWith(t, ({ messages, tools = [] }, response) => {
      const said = JSON.stringify(messages);
      if (/summar/i.test(JSON.stringify(messages.at(-1))) && state === 'full') {
        state = 'compacted';
        return { text: '<summary>THE-SUMMARY</summary>' };
      }
      if (tools.length === 0) return { text: 'A title' };
      if (state === 'start' && messages.filter(({ role }) => role === 'tool').length < 3)
        return { calls: [shell('seq 300')] };
      if (state === 'compacted') return { text: said.includes('THE-SUMMARY') ? 'Went on from the summary' : 'Lost' };
      state = 'full';
      return void refuse(response, 400, "This model's maximum context length is 8192 tokens.");
    });
    const { box_id: box } = await world.create(
      '--mount',
      `${world.agents}:ro`,
      '--mount',
      `${world.root}/bin:ro`,
      '--env',
      'IS_SANDBOX=1',
    );
    const first = await world.sh(box, command('Do it'));
    // Codex compacts at the start of its next turn.
    const result = tool === 'codex' ? await world.sh(box, command('Go on', true)) : first;
    t.match(result.stdout, /Went on from the summary$/, result.stderr.slice(-1500));
    t.same(world.faults, []);
    write(world.keyFile, 'expired');
    const refused = await world.sh(box, command('Again'));
    t.match(refused.stdout + refused.stderr, /USAi answered 401/);
    t.ok(
      world.usai.requests.filter(({ authorization }) => authorization.endsWith('expired')).length <= 3,
      'it does not try again and again',
    );
  });
}
