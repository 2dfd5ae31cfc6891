// The sandbox's supervisor. Before 0.1 it offers the proxy on loopback, and names it in variables. From 0.1 it sets no
// variable, and catches the connections that the first argument lists. Then it runs the command.
const { spawn } = require('node:child_process');
const { once } = require('node:events');
const { request } = require('node:http');
const { connect, createServer } = require('node:net');
const { pipeline } = require('node:stream');

const PROXY_SOCKET = '/run/proxy';

function listen(port, address, onConnection) {
  return once(createServer({ noDelay: true }, onConnection).listen(port, address), 'listening');
}

async function offerProxy() {
  await listen(3128, '127.0.0.1', (near) => pipeline(near, connect(PROXY_SOCKET), near, () => {}));
  return { HTTP_PROXY: 'http://127.0.0.1:3128', HTTPS_PROXY: 'http://127.0.0.1:3128' };
}

function tunnel(near, target) {
  near.on('error', () => {});
  request({ socketPath: PROXY_SOCKET, method: 'CONNECT', path: target })
    .on('connect', ({ statusCode }, far) => {
      if (statusCode === 200) pipeline(near, far, near, () => {});
      else near.destroy();
    })
    .on('error', () => near.destroy())
    .end();
}

async function catchConnections({ address, endpoints }) {
  for (const { host, port } of endpoints) await listen(port, address, (near) => tunnel(near, `${host}:${port}`));
  return {};
}

async function main([caughtJson, program, ...args]) {
  const caught = JSON.parse(caughtJson);
  const variables = caught ? await catchConnections(caught) : await offerProxy();
  const env = { ...process.env, ...variables };
  spawn(program, args, { env, stdio: 'inherit' }).on('exit', (code) => process.exit(code ?? 137));
}

void main(process.argv.slice(2));
