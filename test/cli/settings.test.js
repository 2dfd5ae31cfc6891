import { join } from 'node:path';
import t from 'tap';
import { makeWorld, write } from '../support/world.js';

const world = await makeWorld(t, { backend: 'msb' });
const withFile = (text) => ['--config', write(join(world.root, 'etc', 'settings.yaml'), text)];
const dryRun = (args, env) => world.launch(world.payload(), ['--dry-run', ...args], { env });

t.test('flag, then environment, then file, then default', async (t) => {
  const file = withFile('backend: local\nprefix: file-\n');
  const env = { AGOR_SANDBOX_PREFIX: 'env-' };
  const name = async (args, env) => (await world.plan(undefined, args, { env })).name;
  t.match(await name([...file, '--prefix', 'flag-'], env), /^flag-/);
  t.match(await name(file, env), /^env-/);
  t.match(await name(file, { AGOR_SANDBOX_PREFIX: '' }), /^file-/);
  t.match(await name([]), /^agor-/);
});

t.test("the bash wrapper's variables work", async (t) => {
  const env = {
    AGOR_SANDBOX_DRY_RUN: '1',
    AGOR_ACQ_BIN: world.acq.bin,
    AGOR_ACQ_AGENT: 'opencode',
    ACQ_BACKEND: 'sbx',
    ...{
      AGOR_EGRESS_KIT: 'git+https://git.example.test/kits.git#ref=a&dir=b',
      AGOR_USAI_SECRET: '0',
      ACQ_IMAGE: 'my/image:1',
    },
    AGOR_USAI_KEY_FILE: world.keyFile,
  };
  const { stdout } = await world.launch(world.payload(), [...withFile(''), 'a-session-id'], { env });
  t.match(stdout, /ACQ_BACKEND=sbx.*acq create opencode .* --kit 'git\+https:\S+dir=b' --image my\/image:1/s);
  t.notMatch(stdout, 'secret set');
});

t.test('a settings file works as people save it', async (t) => {
  const text =
    '# mine\nbackend: local\nallow: [npm, example.org:8443]\nmount:\n  - ../agor:ro\nprefix: 007\nno-usai-secret: yes\nimage:\n';
  const forms = {
    plain: text,
    'BOM and CRLF': `\uFEFF${text.replaceAll('\n', '\r\n')}`,
    'UTF-16': Buffer.from(`\uFEFF${text}`, 'utf16le'),
    'between markers': `---\n${text}--- # end\n\n# hide: .env\n`,
  };
  for (const [form, content] of Object.entries(forms)) {
    const { name, allow, mounts } = await world.plan(undefined, withFile(content));
    t.match(name, /^007/, form);
    t.ok(allow.includes('example.org:8443') && allow.length > 4, 'the preset is expanded');
    t.ok(
      mounts.some(({ path, readOnly }) => path === join(world.root, 'agor') && readOnly),
      "paths start at the file's folder",
    );
  }
});

t.test('a bad setting names its source and its rule', async (t) => {
  for (const [args, env, message] of [
    [['--backend', 'docker'], {}, /--backend must be one of auto, msb, sbx, local/],
    [[], { AGOR_USAI_SECRET: 'perhaps' }, /AGOR_USAI_SECRET must be true or false/],
    [['--allow', 'https://me:hunter2-secret@example.org'], {}, /--allow must be .* no scheme.*\[redacted\]/],
    [['--allow', 'a.org\n  - "host"'], {}, /--allow must be/],
    [['--allow', 'host'], {}, /msb cannot allow host\./],
    [['--prefix', 'a.b'], {}, /--prefix must be/],
    [['--prewarm', 'soon'], {}, /--prewarm must be a duration/],
    [['--create-timeout', '0'], {}, /--create-timeout must be a duration/],
    [['--usai-url', 'http://localhost:9'], {}, /--usai-url must be an https URL/],
    [['--mount', '/no/such/folder'], {}, /--mount \/no\/such\/folder does not exist/],
    [['--config', '/no/such.yaml'], {}, /settings file \/no\/such.yaml does not exist/],
  ]) {
    t.match(await dryRun(args, env), { exitCode: 2, stderr: message }, String(message));
  }
  for (const [text, message] of [
    ['bakend: local', /unknown key "bakend" in .*Did you mean "backend"/],
    ['state_dir: /x', /Did you mean "state-dir"/],
    ['backend: [msb, sbx]', /"backend" in .* must be a single value/],
    ['cpus: many', /"cpus" in .* must be a whole number/],
    ['backend: local\nbackend: msb', /not valid YAML: Map keys must be unique at line 2/],
    ['backend: local\n---\nhide: .env', /has a second YAML document at line 2. Join the two/],
    ['backend: local\n---\n---\nhide: .env', /has a second YAML document/],
    ['just some words', /not a list of keys and values/],
  ]) {
    t.match(await dryRun(withFile(text)), { exitCode: 2, stderr: message }, text);
  }
});

t.test('a switch given as =no is off', async (t) => {
  const env = { SSH_AUTH_SOCK: '/run/agent.sock' };
  t.equal((await world.plan(undefined, ['--ssh-agent=no'], { env })).env.SSH_AUTH_SOCK, undefined);
  t.equal((await world.plan(undefined, ['--ssh-agent'], { env })).env.SSH_AUTH_SOCK, '/run/agent.sock');
});

t.test("a slip in Agor's config stops a launch only if that file names the data home", async (t) => {
  const config = join(world.dataHome, 'config.yaml');
  t.teardown(() => write(config, ''));
  write(config, 'daemon:\n\tport: 3030\n');
  t.equal((await dryRun([])).exitCode, 0);
  write(config, 'paths:\n\tdata_home: /srv/agor\n');
  t.match(await dryRun([]), { exitCode: 2, stderr: /config.yaml is not valid YAML.*line 2.*--data-home/ });
});
