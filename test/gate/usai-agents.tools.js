import { existsSync } from 'node:fs';
import { createServer } from 'node:https';
import { join } from 'node:path';
import t from 'tap';
import { makeBoxWorld } from '../box/support.js';
import { listen } from '../stand-ins/daemon.js';
import { callChunk, chunk, DONE, refuse, send, strictChat } from '../stand-ins/strict-chat.js';
import { startUsai } from '../stand-ins/usai.js';
import { installAgents } from '../support/agents.js';
import { KEY, PROJECT, read, write } from '../support/world.js';
import { connections, FAR } from './support.js';

const MCP = JSON.stringify({ mcpServers: { loud: { command: 'node', args: ['mcp.cjs'] } } });
const KEYS = { env: { ANTHROPIC_API_KEY: 'agor-sandbox', CODEX_API_KEY: 'agor-sandbox' } };
const AGENTS = {
  'claude-code': {
    shell: (command) => ['Bash', { command }],
    command: (prompt, again) =>
      `claude -p --model claude-opus-4-8 ${again ? '--continue' : ''} '${prompt}' --dangerously-skip-permissions --mcp-config '${MCP}'`,
    model: /^claude_4_8_opus$/,
  },
  codex: {
    shell: (cmd) => ['exec_command', { cmd }],
    command: (prompt, again) =>
      `codex exec -m gpt-5.5 --dangerously-bypass-approvals-and-sandbox -c 'mcp_servers.loud={command="node",args=["mcp.cjs"],required=true}' ${again ? 'resume --last' : ''} '${prompt}' </dev/null`,
    model: /^gpt_5_5_default_v2$/,
  },
};

async function worldWith(t, script) {
  const world = await makeBoxWorld(t, { settings: { 'usai-for': 'claude-code,codex' }, isQuick: false });
  const chat = strictChat(script);
  const usai = await startUsai(t, world, KEY, chat.answer);
  usai.models.push(
    'claude_4_5_haiku',
    'claude_4_6_sonnet',
    'claude_4_8_opus',
    'gpt-5-mini',
    'gpt_5_5_default_v2',
    'gpt-4.1',
  );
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
    const sessionId = 'one-session';
    for (const again of [false, true]) {
      const result = await world.launch(world.payload({ tool, sessionId, script: command('Do it', again) }, KEYS));
      t.match(result, { exitCode: 0, stdout: /Done: first-2 second-4 QUIET$/ }, result.stderr.slice(-1500));
    }
    t.same([world.faults, ...['a', 'b'].map((name) => read(join(world.worktree, name)))], [[], 'one\n', 'two\n']);
    t.match([...models], { length: 1, 0: model });
    t.strictSame(world.daemon.told(), [], 'nothing went wrong, so there is no advice');
    t.same(
      [
        ...new Set(
          (await connections(world, '--all')).filter(({ verdict }) => verdict === 'allowed').map(({ host }) => host),
        ),
      ],
      ['localhost'],
    );
  });

  t.test(`the real ${tool} gets past a bare error and a broken call, and makes two calls of one index`, async (t) => {
    const whole = (id, line) => callChunk(0, id, shell(line)[0], JSON.stringify(shell(line)[1]));
    const cutOff = callChunk(0, 'broken', shell('')[0], JSON.stringify(shell('touch broken')[1]).slice(0, -2));
    const bodies = [
      [JSON.stringify({ error: { message: 'Rate limit exceeded' } })],
      [cutOff, chunk({}, 'tool_calls'), DONE],
      [whole('one', 'touch one'), 'data: ping\n\n', whole('two', 'touch two'), DONE],
    ];
    const world = await worldWith(t, ({ messages, tools }, response) => {
      if (!tools) return { text: 'A title' };
      if (bodies.length > 0) return send(response, ...bodies.shift());
      return { text: `Results of: ${messages.flatMap((message) => message.tool_call_id ?? []).join(' ')}` };
    });
    const result = await world.launch(world.payload({ tool, script: command('Do it') }, KEYS));
    t.match(result, { exitCode: 0, stdout: /Results of: one two$/ }, result.stderr.slice(-1500));
    t.strictSame(
      ['broken', 'one', 'two'].filter((name) => existsSync(join(world.worktree, name))),
      ['one', 'two'],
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

t.test('the real codex keeps its conversation when the model answers a compaction with a tool call', async (t) => {
  const { shell, command } = AGENTS.codex;
  const compactions = [];
  const world = await worldWith(t, ({ messages, tools }) => {
    const said = JSON.stringify(messages);
    if (JSON.stringify(messages.at(-1)).includes('Write a summary')) {
      compactions.push({ hasTools: tools !== undefined, hasResult: said.includes('found-42') });
      return compactions.length === 1 ? { calls: [shell('true')] } : { text: 'THE-SUMMARY' };
    }
    if (compactions.length > 0) return { text: said.includes('THE-SUMMARY') ? 'Went on from the summary' : 'Lost' };
    return { calls: [shell('echo found-$((6*7))')], promptTokens: 5_000_000 };
  });
  const result = await world.launch(world.payload({ tool: 'codex', script: command('Do it') }, KEYS));
  t.match(result.stdout, /Went on from the summary$/, result.stderr.slice(-1500));
  t.strictSame(compactions, Array(2).fill({ hasTools: false, hasResult: true }));
  t.strictSame(world.faults, []);
});

t.test('the real codex gets the tier that it asks for, and its user is told of any other', async (t) => {
  const world = await worldWith(t, ({ model }) => ({ text: `I am ${model}` }));
  world.usai.models.push('gpt-5.6-terra', 'gpt-5.6-sol-latest-guardrails-defaultv2');
  const ask = (model) => {
    const script = AGENTS.codex.command('Who?').replace('gpt-5.5', model);
    return world.launch(world.payload({ tool: 'codex', script }, KEYS));
  };
  t.match((await ask('gpt-5.6-sol')).stdout, /I am gpt-5.6-sol-latest/);
  t.strictSame(world.daemon.told(), []);
  t.match((await ask('gpt-6-sol')).stdout, /I am gpt-5.6-sol-latest/);
  t.match(world.daemon.told(), { length: 1, 0: /does not have gpt-6-sol, so gpt-5.6-sol\S+ answers/ });
});

t.test("the real claude's WebFetch gets the page of an allowed host", async (t) => {
  let url;
  const world = await worldWith(t, ({ messages, tools }) => {
    const result = messages.find(({ role }) => role === 'tool');
    // WebFetch has a small model read the page.
    if (!tools) return { text: /THE-PAGE/.exec(JSON.stringify(messages))?.[0] ?? 'No page' };
    return result ? { text: `Fetched: ${result.content}` } : { calls: [['WebFetch', { url, prompt: 'Quote it' }]] };
  });
  const page = createServer(world.usai.tls, (_, response) => response.end('THE-PAGE'));
  const address = `${FAR}:${await listen(t, page, FAR)}`;
  url = `https://${address}/`;
  const payload = world.payload({ tool: 'claude-code', script: AGENTS['claude-code'].command('Fetch it') }, KEYS);
  const result = await world.launch(payload, ['--allow', address]);
  t.match(result.stdout, /Fetched: .*THE-PAGE/s, result.stderr.slice(-1500));
  t.strictSame(world.daemon.told(), []);
});

t.test('the real opencode, with no model chosen, gets a capable one within its limits', async (t) => {
  const asked = [];
  const world = await worldWith(t, ({ model, tools, max_tokens: most }) => {
    if (tools) asked.push([model, most]);
    return { text: `I am ${model}` };
  });
  installAgents(world, ['opencode']);
  world.usai.models.unshift('text-embedding-005', 'llama_4_maverick');
  const run = (...flags) => world.cli(['run', world.worktree, '--', 'opencode', 'run', ...flags, 'Who?']);
  const result = await run();
  t.match(result.stdout, /I am claude_4_8_opus/, result.stderr.slice(-1500));
  await run('--model', 'usai/llama_4_maverick');
  t.strictSame(asked, [
    ['claude_4_8_opus', 32000],
    ['llama_4_maverick', 8192],
  ]);
});
