// The servers that work.js fetches from. What they serve is this project's own libraries and history.
import { spawn } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { execaSync } from 'execa';
import { PROJECT, read } from '../support/world.js';

/** The libraries that the product depends on, packed again. `lockAt` gives a lock file that finds them at a URL. */
export function packLibraries() {
  const { packages, ...lock } = JSON.parse(read(join(PROJECT, 'package-lock.json')));
  const paths = Object.keys(packages).filter((path) => path && !packages[path].dev && existsSync(join(PROJECT, path)));
  const pack = ['-c', '-I', 'gzip -1', '--exclude=./node_modules', '--transform=s,^\\.,package,S', '.'];
  const tarballs = paths.map(
    (path) => execaSync('tar', pack, { cwd: join(PROJECT, path), encoding: 'buffer', stripFinalNewline: false }).stdout,
  );
  const lockAt = (url) => {
    const served = paths.map((path, index) => {
      const integrity = `sha512-${createHash('sha512').update(tarballs[index]).digest('base64')}`;
      return [path, { ...packages[path], resolved: `${url}/npm/${index}.tgz`, integrity }];
    });
    return JSON.stringify({ ...lock, packages: { ...packages, ...Object.fromEntries(served) } });
  };
  return { tarballs, lockAt };
}

/** Git's own server is a CGI program. Its few lines of head end with an empty one. */
function serveGit(request, response, root) {
  const [path, query = ''] = request.url.split('?');
  const env = {
    PATH: process.env.PATH,
    GIT_PROJECT_ROOT: root,
    GIT_HTTP_EXPORT_ALL: '1',
    GIT_PROTOCOL: request.headers['git-protocol'],
    PATH_INFO: path.slice('/git'.length),
    QUERY_STRING: query,
    REQUEST_METHOD: request.method,
    CONTENT_TYPE: request.headers['content-type'],
    HTTP_CONTENT_ENCODING: request.headers['content-encoding'],
  };
  const { stdin, stdout } = spawn('git', ['http-backend'], { env, stdio: ['pipe', 'pipe', 'inherit'] });
  request.pipe(stdin);
  let seen = Buffer.alloc(0);
  stdout.on('data', function readHead(chunk) {
    seen = Buffer.concat([seen, chunk]);
    const end = seen.indexOf('\r\n\r\n');
    if (end < 0) return;
    const lines = seen.toString('latin1', 0, end).split('\r\n');
    response.writeHead(200, Object.fromEntries(lines.map((line) => line.split(': '))));
    response.write(seen.subarray(end + 4));
    stdout.off('data', readHead).pipe(response);
  });
}

export function workHandler(tarballs, gitRoot) {
  return (request, response) => {
    const [, kind, name] = request.url.split('/');
    if (kind === 'git') serveGit(request, response, gitRoot);
    else response.end(kind === 'npm' ? tarballs[Number.parseInt(name, 10)] : `{"item":${name}}\n`);
  };
}
