import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import t from 'tap';
import { list, makeQuickWorld, makeWorld, resultOf, write } from '../support/world.js';

const world = await makeWorld(t, { backend: 'msb' });
const good = world.payload();

t.test('bad input is one message with its exit code, and creates nothing', async (t) => {
  const plain = join(world.root, 'plain');
  mkdirSync(plain);
  const json = (params, fields) => JSON.stringify(world.payload(params, fields));
  for (const [input, args, exitCode, message] of [
    ['', [], 4, /stdin is empty/],
    [' \r\n', [], 4, /stdin is empty/],
    [JSON.stringify(good).slice(0, -9), [], 4, /not valid JSON/],
    [`{"sessionToken": ${good.sessionToken}}`, [], 4, /not valid JSON/],
    [json() + json(), [], 4, /not valid JSON at line 1/],
    ['[]', [], 4, /the payload must be a JSON object/],
    ['{"params":{}}', [], 4, /payload's command is missing/],
    [json({ cwd: 5 }), [], 4, /params\.cwd must be a string/],
    [json({}, { daemonUrl: 'localhost:3030' }), [], 4, /daemonUrl must be an http or https URL/],
    [json({ cwd: undefined }), [], 4, /prompt has no params\.cwd/],
    [json({ cwd: 'some/where' }), [], 4, /not an absolute path/],
    [json({ cwd: '/no/such/branch' }), [], 4, /does not exist/],
    [json({ cwd: plain }), [], 4, /has no \.git/],
    [json(), ['--acq-bin', '/no/acq'], 3, /acq was not found.*--backend local/],
    [json(), ['--executor', '/no/cli.js'], 3, /executor \/no\/cli\.js does not exist/],
    [json(), ['--usai-key-file', '/no/key'], 3, /key file \/no\/key does not exist/],
    [json(), ['--usai-key-file', write(join(world.home, 'empty'), '\n')], 3, /is empty/],
    [json(), ['--usai-key-file', write(join(world.home, 'two'), 'first-secret\nsecond')], 3, /holds more than a key/],
    [json(), ['--no-usai-secret'], 3, /acq has no USAi key.*secret set -g usai/],
    [json({ tool: 'opencode' }), [], 3, /opencode is not on PATH/],
  ]) {
    const { stderr, stdout, ...result } = await world.cli(args, { input });
    t.match({ ...result, stderr }, { exitCode, stderr: message }, String(message));
    t.same([stdout, stderr.split('\n').length], ['', 1]);
    t.notMatch(stderr, new RegExp(`first-secret|${good.sessionToken.slice(0, 10)}`));
  }
  t.same(
    world.acq.calls().filter(({ step }) => step !== 'secret has'),
    [],
  );
  t.same(list(world.stateDir), ['logs']);
});

t.test('a folder as stdin is named', async (t) => {
  const own = await makeQuickWorld(t);
  own.wrappers.push('sh', '-c', '"$@" <.', 'sh');
  t.match(await own.cli([]), { exitCode: 4, stderr: /stdin is a folder/ });
});

t.test('a payload works as people save it', async (t) => {
  const pretty = JSON.stringify(world.payload({ prompt: 'Ü } " \\ {' }), null, 2);
  for (const input of [`\uFEFF${pretty.replaceAll('\n', '\r\n')}\r\n`, Buffer.from(`\uFEFF${pretty}`, 'utf16le')]) {
    t.equal(resultOf(await world.cli([], { input })).data.payload.params.prompt, 'Ü } " \\ {');
  }
});

t.test('a key file works with CRLF', async (t) => {
  await world.launch(good, ['--usai-key-file', write(join(world.home, 'crlf'), '\uFEFFsaved-on-windows\r\n')]);
  t.same(world.acq.created().at(-1).secrets, { USAI_API_KEY: 'saved-on-windows' });
});

t.test('stdin that stays open is no hang', async (t) => {
  const running = world.cli([], { stdin: 'pipe' });
  running.stdin.write(JSON.stringify(world.payload({ script: 'echo ran' })));
  t.match(await running, { exitCode: 0, stdout: 'ran' });
});

t.test('a payload over 32 MiB is read to its end, but not held', async (t) => {
  const block = Buffer.alloc(1024 * 1024, 'x');
  const input = Readable.from(['{"command":"', ...Array(600).fill(block), '"}'], { objectMode: false });
  const hook = write(
    join(world.root, 'peak.cjs'),
    "process.on('exit', () => console.log(process.resourceUsage().maxRSS));",
  );
  const { exitCode, stderr, stdout } = await world.cli([], { input, nodeArgs: ['--require', hook] });
  t.match({ exitCode, stderr }, { exitCode: 4, stderr: /larger than 32 MiB/ });
  t.ok(Number(stdout) > 0 && Number(stdout) < 200 * 1024, `600 MiB went through ${stdout} KiB`);
});
