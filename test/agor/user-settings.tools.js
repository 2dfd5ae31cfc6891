import { mkdirSync, readFileSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { execaSync } from 'execa';
import fc from 'fast-check';
import * as toml from 'smol-toml';
import t from 'tap';
import { installAgents } from '../support/agents.js';
import { usualOrFull } from '../support/breadth.js';
import { doctorChecks } from '../support/doctor.js';
import { holds } from '../support/seeded.js';
import { importSource } from '../support/source.js';
import { makeWorld, read, tokenFor, write } from '../support/world.js';

const KEY = 'sk-ant-0123456789abcdefghij';

function writeInHome(world, files) {
  for (const [path, text] of Object.entries(files)) write(join(world.home, path), text);
}

const doctorCheck = async (world, name, args = []) => (await doctorChecks(world, name, ['--dry-run', ...args]))[0];

for (const backend of usualOrFull(['local'], ['local', 'msb'])) {
  t.test(`${backend}: Claude's settings apply read-only, without logins, keys or history`, async (t) => {
    const world = await makeWorld(t, { backend });
    const own = (path, text) => write(join(world.home, '.claude', path), text);
    const settings = {
      permissions: { deny: ['Read(./secrets/**)'] },
      apiKeyHelper: 'cat private',
      env: {
        MY_TOKEN: 'private',
        https_proxy: 'http://private.test',
        NODE_EXTRA_CA_CERTS: '/private.pem',
        MAX_THINKING_TOKENS: '9',
      },
      mcp: {
        args: ['--api-key', 'private', '--token=private'],
        headers: { x: 'private' },
        url: 'https://me:private@a.test',
      },
    };
    const file = own('settings.json', `\uFEFF// mine\n${JSON.stringify(settings)}`);
    own('CLAUDE.md', `Be brief. My key is ${KEY}`);
    for (const path of ['.credentials.json', 'projects/other/1.jsonl', 'history.jsonl', 'skills/own/.env'])
      own(path, 'private');
    symlinkSync(
      join(write(join(world.home, 'dotfiles/skill/SKILL.md'), 'linked skill'), '..'),
      join(world.home, '.claude/skills/linked'),
    );
    symlinkSync(world.keyFile, join(world.home, '.claude/skills/key'));
    const script = `cd $CLAUDE_CONFIG_DIR; find -L . -type f -exec cat {} +; (echo >> settings.json) 2>/dev/null || echo read-only
      rm settings.json; echo {} > settings.json`;
    for (const turn of ['first', 'second']) {
      const { stdout } = await world.inGuest(script, { tool: 'claude-code' });
      for (const text of [
        'Read(./secrets/**)',
        'MAX_THINKING',
        'Be brief',
        'linked skill',
        '## Your sandbox',
        /read-only$/,
      ])
        t.match(stdout, text, turn);
      t.notMatch(stdout, /private|sk-ant|usai-key-/);
    }
    t.match(read(file), 'apiKeyHelper');
    const without = await world.inGuest(
      'cat $CLAUDE_CONFIG_DIR/*.* $CLAUDE_CONFIG_DIR/rules/*',
      { tool: 'claude-code' },
      ['--no-agent-settings'],
    );
    t.match(without.stdout, /^## Your sandbox/);
    own('settings.json', '{"permissions": ');
    t.match(await world.tryGuest('true', { tool: 'claude-code' }), {
      exitCode: 2,
      stderr: /not valid JSON.*--no-agent-settings/,
    });
  });
}

t.test("a skill's scripts and programs work as on the host, and its keys stay out", async (t) => {
  const world = await makeWorld(t);
  const skill = (path, text) => write(join(world.home, '.claude/skills/push', path), text, 0o755);
  const kept = [
    `git push https://x-access-token:\${GITHUB_TOKEN}@a.test https://$user:$token@a.test https://me:"$(pass)"@a.test`,
    'f"https://{user}:{word}@a.test" "https://%s:%s@a.test" https://me:<password>@a.test',
    'grep -E "://[^:]+:[^@]+@" -e "://.*:.*@"',
    'Use Bearer authentication. Send "Authorization: Bearer YOUR_API_TOKEN".',
  ].join('\n');
  skill(
    'SKILL.md',
    `${kept}\n${KEY} https://\${USER}:private@a.test https://me:$private1@a.test Bearer private-and-long`,
  );
  const program = skill(
    'program',
    Buffer.concat([readFileSync('/bin/true'), Buffer.from('Bearer strings-run-together')]),
  );
  const script = 'cd ~/.claude/skills/push; ./program && cksum <program && cat SKILL.md';
  const { stdout } = await world.inGuest(script, { tool: 'claude-code' });
  t.match(stdout, `${execaSync('cksum', { inputFile: program }).stdout}\n${kept}\n`);
  t.notMatch(stdout, /private|sk-ant/);
});

t.test('the limit counts files and not folders, so 2,600 skills load', async (t) => {
  const world = await makeWorld(t);
  const addToEachSkill = (file) => {
    for (let number = 0; number < 2600; number++) write(join(world.home, `.claude/skills/s${number}`, file), 'a skill');
  };
  const countSkills = () => world.tryGuest('ls ~/.claude/skills/*/SKILL.md | wc -l', { tool: 'claude-code' });
  addToEachSkill('SKILL.md');
  t.match(await countSkills(), { exitCode: 0, stdout: /^2600$/ });
  addToEachSkill('notes.md');
  t.match(await countSkills(), { exitCode: 2, stderr: /more than 5000 files/ });
});

t.test('a link in a skill works if it stays among the skills or is a dotfile of the same path', async (t) => {
  const world = await makeWorld(t);
  const files = {
    'dotfiles/skills/stowed/SKILL.md': 'TEXT_stowed',
    '.claude/skills/suite/review/SKILL.md': 'TEXT_suite',
    '.claude/skills/suite/.env': 'private',
    'code/app/lib/tool.sh': 'TEXT_tool',
    '.config/app/token': 'private',
    'diary.md': 'private',
  };
  const links = {
    '.claude/skills/stowed/SKILL.md': 'dotfiles/skills/stowed/SKILL.md',
    '.claude/skills/short/SKILL.md': '.claude/skills/suite/review/SKILL.md',
    '.claude/skills/short/keys': '.claude/skills/suite/.env',
    '.claude/skills/short/loop': '.claude/skills/short',
    '.claude/skills/app': 'code/app',
    'code/app/bin/tool': 'code/app/lib/tool.sh',
    'code/app/token': '.config/app/token',
    'code/app/SKILL.md': 'diary.md',
  };
  for (const [path, text] of Object.entries(files)) write(join(world.home, path), `${text}\n`);
  for (const [path, target] of Object.entries(links)) {
    mkdirSync(dirname(join(world.home, path)), { recursive: true });
    symlinkSync(join(world.home, target), join(world.home, path));
  }
  const script = 'cd ~/.claude/skills; cat stowed/* short/* short/loop/SKILL.md app/bin/tool app/token app/SKILL.md';
  const { stdout } = await world.inGuest(script, { tool: 'claude-code' });
  t.same(stdout.split('\n'), ['TEXT_stowed', 'TEXT_suite', 'TEXT_suite', 'TEXT_tool']);
});

t.test('settings of any shape that hold no key arrive with the same values', async (t) => {
  const { cleanConfig } = await importSource('agents/settings-copy.ts');
  const folder = t.testdir();
  const tableOf = (value) =>
    fc.dictionary(fc.constantFrom('a', 'b c', 'd.e', '1', 'ü'), value, { noNullPrototype: true });
  const { table } = fc.letrec((tie) => ({
    table: tableOf(tie('value')),
    value: fc.oneof(
      { maxDepth: 3 },
      fc.string({ maxLength: 3 }),
      fc.integer(),
      fc.boolean(),
      tie('table'),
      fc.array(tie('value'), { maxLength: 3 }),
      fc.array(tie('table'), { maxLength: 3 }),
    ),
  }));
  for (const [name, format] of Object.entries({ 'config.toml': toml, 'settings.json': JSON })) {
    const isKept = (config) => {
      const text = format.stringify(config);
      return isDeepStrictEqual(format.parse(cleanConfig([write(join(folder, name), text)], [])), format.parse(text));
    };
    await holds(t, name, fc.property(table, isKept));
  }
});

t.test('a setting that takes its key from a variable stays', async (t) => {
  const world = await makeWorld(t);
  const server = {
    args: ['--api-key', '$A_KEY', '--token=$A_KEY'],
    env: { MY_TOKEN: `\${A_KEY}` },
    headers: { Authorization: 'Bearer $A_KEY' },
  };
  const written = {
    args: [...server.args, '--secret', '$private'],
    env: { ...server.env, A_PASSWORD: 'private $A_KEY' },
    headers: { ...server.headers, 'X-Own': 'private' },
  };
  write(join(world.home, '.gemini/settings.json'), JSON.stringify({ mcpServers: { a: written } }));
  const { stdout } = await world.inGuest('cat ~/.gemini/settings.json', { tool: 'gemini' });
  t.strictSame(JSON.parse(stdout).mcpServers.a, { ...server, args: [...server.args, '--secret', ''] });
});

t.test("doctor names the MCP servers that lie beside Claude Code's login", async (t) => {
  const world = await makeWorld(t);
  const check = (config) => {
    write(join(world.home, '.claude.json'), JSON.stringify(config));
    return doctorCheck(world, 'mcp servers');
  };
  t.equal(await check({ mcpServers: {} }), undefined);
  t.match(await check({ mcpServers: { docs: {}, db: {} } }), {
    status: 'warn',
    observed: 'docs, db',
    fix: '.mcp.json',
  });
});

t.test('each other tool gets its own settings, and the briefing among its instructions', async (t) => {
  const world = await makeWorld(t, { settings: { allow: 'open.example.test' } });
  const files = {
    '.codex/AGENTS.md': 'For Codex',
    '.codex/config.toml':
      'model = "mine"\n[mcp_servers.a.env]\nGITHUB_TOKEN = "private"\n[projects."/private"]\ntrust_level = "trusted"\n',
    '.codex/auth.json': 'private',
    '.agents/skills/a/SKILL.md': 'A shared skill',
    '.gemini/GEMINI.md': 'For Gemini',
    '.gemini/settings.json': '{"tools": {"exclude": ["web_fetch"]}}',
    '.gemini/oauth_creds.json': 'private',
  };
  writeInHome(world, files);
  const codex = await world.inGuest('cat $CODEX_HOME/*.* ~/.agents/skills/*/*', { tool: 'codex' });
  t.match(
    codex.stdout,
    /^For Codex\s+## Your sandbox.*`api.openai.com`, `open.example.test`.*agor-sandbox allow.*model = "mine".*A shared skill/s,
  );
  const gemini = await world.inGuest('cat ~/.gemini/*.* $CODEX_HOME/auth.json', { tool: 'gemini' });
  t.match(gemini.stdout, /^For Gemini\s+## Your sandbox.*web_fetch/s);
  for (const turn of ['first', 'second']) {
    const skills = await world.inGuest('cat $GEMINI_CLI_HOME/.agents/skills/*/*', { tool: 'gemini' });
    t.equal(skills.stdout, 'A shared skill', turn);
  }
  t.notMatch(codex.stdout + gemini.stdout, 'private');
});

t.test("a state folder's own settings step aside for the user's, and come back", async (t) => {
  const world = await makeWorld(t);
  const inClaude = (script, args) =>
    world.launch(
      world.payload(
        { tool: 'claude-code', script: `cd $CLAUDE_CONFIG_DIR; ${script}` },
        { sessionToken: tokenFor('a') },
      ),
      args,
    );
  await inClaude('echo own > CLAUDE.md');
  write(join(world.home, '.claude/CLAUDE.md'), 'host');
  t.equal((await inClaude('cat CLAUDE.md')).stdout, 'host');
  t.equal((await inClaude('cat CLAUDE.md', ['--no-agent-settings'])).stdout, 'own');
});

t.test('instructions bring what they import, but not a file that a sandbox could have named', async (t) => {
  const world = await makeWorld(t);
  const files = {
    '.claude/CLAUDE.md':
      '@one.md, @my\\ file.md#part and `@code.md`\n@~/project/notes.md @~/project/link.md @~/.agor/own.md @gone.md',
    '.claude/one.md': `TEXT_one ${KEY} @deep/two.md`,
    '.claude/deep/two.md': 'TEXT_two @../one.md',
    '.claude/my file.md': 'TEXT_spaced',
    '.claude/code.md': 'private',
    '.claude/rules/rule.md': '@../shared.txt',
    '.claude/shared.txt': 'TEXT_shared',
    '.agor/own.md': 'private',
    'project/notes.md': 'TEXT_notes @beside.md @../diary.md @~/diary.md',
    'project/beside.md': 'TEXT_beside',
    'diary.md': 'private',
  };
  writeInHome(world, files);
  symlinkSync('../diary.md', join(world.home, 'project/link.md'));
  const { stdout } = await world.inGuest('cd $CLAUDE_CONFIG_DIR; cat CLAUDE.md rules/rule.md', { tool: 'claude-code' });
  t.same(stdout.match(/(?<=TEXT_)[a-z]+/g), ['one', 'two', 'spaced', 'notes', 'beside', 'shared']);
  t.notMatch(stdout, /private|sk-ant/);
});

t.test('doctor names a hook that a sandbox lacks, and its fix leaves the other hooks in place', async (t) => {
  const world = await makeWorld(t);
  for (const path of ['hooks/copied', 'scripts/guard', 'status'])
    write(join(world.home, '.claude', path), `echo ${path}`, 0o755);
  write(join(world.home, '.claude/log'), '');
  const commands = ['~/.claude/hooks/copied', '"$HOME"/.claude/scripts/guard >> ~/.claude/log'];
  const hooks = { Stop: [{ hooks: commands.map((command) => ({ type: 'command', command })) }] };
  write(
    join(world.home, '.claude/settings.json'),
    JSON.stringify({ hooks, statusLine: { command: '~/.claude/status' } }),
  );
  const check = (args) => doctorCheck(world, 'agent settings', args);
  t.match(await check([]), { status: 'warn', fix: /^Add --home \.claude\/scripts\/guard, / });
  const fix = ['--home', '.claude/scripts/guard'];
  t.equal(await check(fix), undefined);
  const { stdout } = await world.inGuest(
    '~/.claude/hooks/copied; ~/.claude/scripts/guard',
    { tool: 'claude-code' },
    fix,
  );
  t.equal(stdout, 'hooks/copied\nscripts/guard');
  write(join(world.home, '.claude/settings.json'), '{');
  t.match(await check([]), { status: 'warn', observed: /not valid JSON/ });
});

t.test("OpenCode has the files that its settings name and those that it borrows, but no key's file", async (t) => {
  const world = await makeWorld(t);
  installAgents(world, ['opencode']);
  const environment = { CLOSED: '{file:~/.keys/closed}', SHOWN: '{file:~/.keys/shown}' };
  const files = {
    '.config/opencode/opencode.json': JSON.stringify({
      agent: { build: { prompt: '{file:./prompts/build.txt}' } },
      mcp: { own: { type: 'local', enabled: false, command: ['true'], environment } },
    }),
    '.config/opencode/config.json': '{"permission": {"glob": "deny", "bash": {"rm *": "allow", "git push *": "deny"}}}',
    '.config/opencode/opencode.jsonc': '// mine\n{"permission": {"bash": {"rm *": "deny"}}}',
    '.config/opencode/prompts/build.txt': 'Build well.',
    '.keys/closed': 'private',
    '.keys/shown': 'shown',
    '.claude/CLAUDE.md': 'Borrowed.',
  };
  writeInHome(world, files);
  const args = ['run', world.worktree, '--home', '.keys/shown', '--', 'opencode', 'debug', 'config'];
  t.match(JSON.parse((await world.cli(args)).stdout), {
    agent: { build: { prompt: 'Build well.' } },
    permission: { glob: 'deny', bash: { 'rm *': 'deny', 'git push *': 'deny' } },
    mcp: { own: { environment: { CLOSED: /^$/, SHOWN: 'shown' } } },
  });
  t.ok(
    (await world.plan(world.payload({ tool: 'opencode' }))).agent_settings.includes(
      join(world.home, '.claude/CLAUDE.md'),
    ),
  );
});
