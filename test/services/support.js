import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { copyFileSync, mkdirSync, symlinkSync } from 'node:fs';
import { createServer, request } from 'node:http';
import { dirname, join } from 'node:path';
import { buffer, text } from 'node:stream/consumers';
import { execa, execaSync } from 'execa';
import { listen } from '../stand-ins/daemon.js';
import { printed } from '../support/wait.js';
import { write } from '../support/world.js';

export const TOKEN = 'a-token-for-one-test';
export const GIT_TOKEN = 'git-token-51f0c2aa9e';

export function need(program, fix = 'sh .ci/install --tools') {
  const { stdout } = execaSync('sh', ['-c', 'PATH=/usr/bin:/bin:$PATH command -v "$0"', program], { reject: false });
  if (!stdout) throw new Error(`These tests need ${program}. Run "${fix}".`);
  return stdout;
}

/** Defines `call METHOD URL [BODY]` in a guest's script. Each call prints one line for `answers`. */
export const CALL = `call() {
  curl -sS --path-as-is -X "$1" -H "Authorization: Bearer $API_TOKEN" \${3:+-d "$3"} -w ' %{http_code}' "$2" | tr -d '\\n'; echo
}\n`;

function parse(body) {
  return body.startsWith('{') ? JSON.parse(body) : body;
}

export function answers({ stdout }) {
  return stdout.split('\n').map((line) => ({ status: Number(line.slice(-3)), body: parse(line.slice(0, -4)) }));
}

/** Sends the path exactly as it is spelled, which fetch does not. */
export async function send(url, method, path, body, headers = { authorization: `Bearer ${TOKEN}` }) {
  const { hostname, port, pathname } = new URL(url);
  const outgoing = request({ hostname, port, method, path: pathname.replace(/\/$/, '') + path, headers, agent: false });
  outgoing.end(typeof body === 'object' ? JSON.stringify(body) : body);
  const [response] = await once(outgoing, 'response');
  outgoing.on('error', () => {});
  return { status: response.statusCode, body: parse(await text(response)) };
}

/** Runs `serve NAME` until the test ends. */
export async function serve(t, world, name, args, env = {}) {
  const running = world.cli(['serve', name, '--port', '0', ...args], { env: { API_TOKEN: TOKEN, ...env } });
  t.teardown(() => {
    running.kill();
    return running;
  });
  const [url] = /http:\S+/.exec(await printed(running, 'listens at', 'stderr'));
  return {
    url,
    running,
    get: (path) => send(url, 'GET', path),
    post: (path, body) => send(url, 'POST', path, body),
  };
}

/** Writes a services file that lists the Python server beside it. */
export function listEcho(world, ...entries) {
  const file = join(world.root, 'services', 'services.json');
  const command = `${need('python3')} 'echo server.py'`;
  write(
    file,
    JSON.stringify((entries.length > 0 ? entries : [{}]).map((entry) => ({ name: 'echo', command, ...entry }))),
  );
  copyFileSync(join(import.meta.dirname, 'echo.py'), join(dirname(file), 'echo server.py'));
  return file;
}

/** Writes a policy with one endpoint for each key. */
export function writePolicy(world, endpoints) {
  const entries = Object.entries(endpoints).map(([key, endpoint]) => [key, { endpoints: [endpoint] }]);
  const policy = { version: 1, network_policies: Object.fromEntries(entries) };
  return write(join(world.root, 'policy.yaml'), JSON.stringify(policy));
}

/** Debian's registry, on a free port of the loopback. Returns HOST:PORT. */
export async function startRegistry(t) {
  const config = { version: '0.1', http: { addr: '127.0.0.1:0' }, storage: { inmemory: {} } };
  const file = write(join(t.testdir(), 'registry.yaml'), JSON.stringify(config));
  const running = execa(need('docker-registry'), ['serve', file], { reject: false });
  t.teardown(() => {
    running.kill();
    return running;
  });
  const said = await printed(running, 'listening on 127.0.0.1:', 'stderr');
  return /listening on (127\.0\.0\.1:\d+)/.exec(said)[1];
}

/** `git http-backend` behind a token. `hold`, if set, delays every answer until it resolves. */
export async function startGitHost(t, world) {
  const root = join(world.root, 'git-host');
  const host = { requests: 0, tokenFile: write(join(world.home, 'git-token'), `${GIT_TOKEN}\r\n`) };
  const server = createServer(async (incoming, response) => {
    host.requests++;
    await host.hold;
    if (incoming.headers.authorization !== `Basic ${btoa(`x-access-token:${GIT_TOKEN}`)}`) {
      return response.writeHead(401, { 'www-authenticate': 'Basic' }).end();
    }
    const { pathname, search } = new URL(incoming.url, 'http://git');
    const env = {
      PATH: world.env.PATH,
      GIT_PROJECT_ROOT: root,
      GIT_HTTP_EXPORT_ALL: '1',
      REQUEST_METHOD: incoming.method,
      PATH_INFO: pathname,
      QUERY_STRING: search.slice(1),
      CONTENT_TYPE: incoming.headers['content-type'],
      GIT_PROTOCOL: incoming.headers['git-protocol'],
    };
    const backend = spawn('git', ['http-backend'], { env, stdio: ['pipe', 'pipe', 'ignore'] });
    incoming.pipe(backend.stdin.on('error', () => {}));
    const output = await buffer(backend.stdout);
    const cut = output.indexOf('\r\n\r\n');
    const headers = Object.fromEntries(`${output.subarray(0, cut)}`.split('\r\n').map((line) => line.split(': ')));
    response.writeHead(Number.parseInt(headers.Status ?? '200', 10), headers).end(output.subarray(cut + 4));
  });
  host.url = `http://127.0.0.1:${await listen(t, server)}`;

  /** Adds a commit to a repository. A file is its content, or `{ link }`. */
  host.commit = (repo, files) => {
    const folder = join(root, `${repo}.git`);
    for (const [path, content] of Object.entries(files)) {
      mkdirSync(dirname(join(folder, path)), { recursive: true });
      if (typeof content.link === 'string') symlinkSync(content.link, join(folder, path));
      else write(join(folder, path), content);
    }
    world.git(folder, 'init', '-q', '-b', 'trunk');
    world.git(folder, 'add', '.');
    world.git(folder, 'commit', '-qm', 'change');
    return { folder, id: world.git(folder, 'rev-parse', 'HEAD') };
  };
  return host;
}

/** Copies host programs and their libraries into a context, so that `FROM scratch` can run them. */
export function copyPrograms(folder, ...programs) {
  for (const program of programs) {
    const libraries = execaSync('ldd', [need(program)]).stdout.match(/\/\S+/g);
    for (const [from, to] of [[need(program), `/bin/${program}`], ...libraries.map((path) => [path, path])]) {
      mkdirSync(dirname(join(folder, to)), { recursive: true });
      copyFileSync(from, join(folder, to));
    }
  }
}
