// The sandbox's supervisor: it offers the proxy on loopback, and runs the command.
const { spawn } = require('node:child_process');
const { connect, createServer } = require('node:net');
const { pipeline } = require('node:stream');

createServer({ noDelay: true }, (near) => pipeline(near, connect('/run/proxy'), near, () => {})).listen(
  3128,
  '127.0.0.1',
  () => {
    const [program, ...args] = process.argv.slice(2);
    const env = { ...process.env, HTTP_PROXY: 'http://127.0.0.1:3128', HTTPS_PROXY: 'http://127.0.0.1:3128' };
    spawn(program, args, { env, stdio: 'inherit' }).on('exit', (code) => process.exit(code ?? 137));
  },
);
