import { existsSync, rmSync, symlinkSync } from 'node:fs';
import { createServer } from 'node:http';
import { dirname, join } from 'node:path';
import { text } from 'node:stream/consumers';
import t from 'tap';
import { listen } from '../stand-ins/daemon.js';
import { chunk, DONE, send } from '../stand-ins/strict-chat.js';
import { startUsai } from '../stand-ins/usai.js';
import { installAgents } from '../support/agents.js';
import { KEY, makeQuickWorld, makeWorld, write } from '../support/world.js';

/* Which of the user's settings reach the model, by the real agents. The model refuses, which ends each prompt. */

const HOOK = JSON.stringify({
  hooks: { UserPromptSubmit: [{ hooks: [{ type: 'command', command: 'echo MARK_hook' }] }] },
});
/** What Codex stores when its user trusts that hook. */
const HOOK_HASH = 'sha256:22d44cb4d039423a121d51141ebe0e0a09206cd807e481bfc216abf08bf305cf';

async function worldWithModel(t) {
  let sent = '';
  const model = createServer(async (request, response) => {
    sent += await text(request);
    response.writeHead(400, { 'content-type': 'application/json' }).end('{"error":{"message":"no"}}');
  });
  const address = `localhost:${await listen(t, model)}`;
  const world = await makeQuickWorld(t, { settings: { allow: [address] } });
  installAgents(world);
  const fill = (folder, files) => {
    for (const [path, content] of Object.entries(files)) write(join(world.home, folder, path), content);
  };
  return {
    world,
    fill,
    url: `http://${address}`,
    marks: () => [...new Set(sent.match(/(?<=MARK_)[a-z]+/g))].sort(),
    sent: () => sent,
  };
}

t.test('Claude Code has its instructions with their imports, and its hooks', async (t) => {
  const { world, fill, url, marks } = await worldWithModel(t);
  fill('.claude', { 'CLAUDE.md': 'MARK_main @more.md', 'more.md': 'MARK_import', 'settings.json': HOOK });
  await world.inGuest(`ANTHROPIC_BASE_URL=${url} ANTHROPIC_API_KEY=none claude -p Hello </dev/null`, {
    tool: 'claude-code',
  });
  t.same(marks(), ['hook', 'import', 'main']);
});

t.test("the briefing and the user's rules enter a conversation of Claude Code once", async (t) => {
  const world = await makeWorld(t, { settings: { 'usai-for': 'claude-code' } });
  const usai = await startUsai(t, world, KEY, (_, response) =>
    send(response, chunk({ content: 'Done.' }, 'stop'), DONE),
  );
  usai.models.push('claude_4_8_opus', 'claude_4_5_haiku');
  installAgents(world);
  write(join(world.home, '.claude/rules/mine.md'), 'MARK_rule');
  for (const again of ['', '--continue', '--continue']) {
    const script = `ANTHROPIC_API_KEY=agor-sandbox claude -p --model claude-opus-4-8 ${again} Hello </dev/null`;
    t.match(await world.inGuest(script, { tool: 'claude-code', sessionId: 'one' }), { stdout: 'Done.' });
  }
  const { body } = usai.requests.findLast((request) => request.body.includes('MARK_rule'));
  const count = (text) => body.split(text).length - 1;
  t.strictSame([count('"Done."'), count('MARK_rule'), count('## Your sandbox')], [2, 1, 1]);
});

t.test(
  "in a worktree, Claude Code has the main checkout's local settings, or a place that keeps its own",
  async (t) => {
    const { world, url, marks } = await worldWithModel(t);
    const file = join(world.repo, '.claude/settings.local.json');
    const inGuest = (script, args) => world.inGuest(script, { tool: 'claude-code' }, args);
    const prompt = `ANTHROPIC_BASE_URL=${url} ANTHROPIC_API_KEY=none claude -p Hello </dev/null`;
    await inGuest(`echo '${HOOK.replace('MARK_hook', 'MARK_kept')}' >${file}`);
    await inGuest(prompt);
    t.same(marks(), ['kept']);
    t.notOk(existsSync(file), "the host's checkout is as it was");

    write(file, JSON.stringify({ ...JSON.parse(HOOK), env: { MY_TOKEN: 'private' } }));
    const { stdout } = await inGuest(`${prompt}; cat ${file}`);
    t.same(marks(), ['hook', 'kept']);
    t.notMatch(stdout, 'private');
    t.match((await inGuest(`cat ${file}`, ['--no-agent-settings'])).stdout, 'MARK_kept');

    rmSync(file);
    t.match(
      await inGuest(`ls -A ${dirname(file)}`, ['--mount', dirname(file)]),
      { exitCode: 0, stdout: /^$/ },
      'a mount',
    );
    symlinkSync(write(join(world.home, 'diary.json'), '{"note": "private"}'), file);
    t.notMatch((await inGuest(`cat ${file}`)).stdout, 'private', 'a link');
  },
);

t.test('Codex has its files, its own skills beside those of the user, and what the user has trusted', async (t) => {
  const { world, fill, url, marks, sent } = await worldWithModel(t);
  fill('.codex', {
    'config.toml': `model_provider = "m"
      model_instructions_file = "base.md"
      model_providers.m = { name = "m", base_url = "${url}" }
      projects."${world.repo}".trust_level = "trusted"
      projects."/private".trust_level = "trusted"
      hooks.state."${world.home}/.codex/hooks.json:user_prompt_submit:0:0".trusted_hash = "${HOOK_HASH}"
      project_doc_max_bytes = 9223372036854775807
      [[skills.config]]
      path = "${world.home}/.codex/skills/unwanted/SKILL.md"
      enabled = false
      [[skills.config]]
      path = "${world.home}/.agents/skills/unwanted/SKILL.md"
      enabled = false`,
    'base.md': 'MARK_base',
    'work.config.toml': '[mcp_servers.a]\nenabled = false\ncommand = "true"\nenv.MY_TOKEN = "private"',
    'agents/reviewer.toml': 'name = "reviewer"\ndescription = "MARK_agent"\ndeveloper_instructions = "Review."',
    'hooks.json': HOOK,
    'skills/mine/SKILL.md': '---\nname: mine\ndescription: Mine.\n---\n',
  });
  for (const folder of ['.codex', '.agents'])
    fill(folder, { 'skills/unwanted/SKILL.md': '---\nname: unwanted\ndescription: Turned off.\n---\n' });
  write(join(world.worktree, '.codex/config.toml'), 'developer_instructions = "MARK_project"');
  const script =
    'codex exec -p work --dangerously-bypass-approvals-and-sandbox Hello </dev/null; cat $CODEX_HOME/*.toml';
  const { stdout, stderr } = await world.inGuest(script, { tool: 'codex' });
  t.same(marks(), ['agent', 'base', 'hook', 'project']);
  t.match(sent(), /mine\/SKILL\.md/);
  t.match(sent(), /skill-creator\/SKILL\.md/);
  t.notMatch(sent(), /unwanted\/SKILL\.md/);
  t.notMatch(stderr, 'Read-only');
  t.match(stdout, 'mcp_servers.a');
  t.notMatch(stdout, 'private');

  await world.inGuest('cd $CODEX_HOME/skills; mkdir own; touch ...linked ..linked ../../codex.linked', {
    tool: 'codex',
  });
  for (const name of ['skills', 'base.md']) rmSync(join(world.home, '.codex', name), { recursive: true });
  const next = await world.inGuest('cd $CODEX_HOME; ls -d base* skills/*', { tool: 'codex' });
  t.equal(next.stdout, 'skills/own', "what the user has removed is gone, and the agent's own stays");
});
