// Stands in for agor-executor. It applies the payload's env as Agor does, then runs params.script with sh.
// Without a script it prints the result line, with what it was given.
const { spawn } = require('node:child_process');
const { mkdir } = require('node:fs/promises');
const { json } = require('node:stream/consumers');

json(process.stdin).then(async (payload) => {
  const { script, mark } = payload.params;
  // The agent's folder is writable even in a read-only task. A test may have filled its disk.
  if (mark) await mkdir(`${process.env.XDG_CACHE_HOME}/${mark}`).catch(() => {});
  if (script === undefined) {
    const data = { payload, argv: process.argv.slice(2), env: process.env, cwd: process.cwd() };
    console.log(`AGOR_EXECUTOR_RESULT ${JSON.stringify({ success: true, data })}`);
    return;
  }
  // Before the script starts, since a test may signal as soon as that has printed something.
  process.on('SIGTERM', () => {
    console.log('executor got SIGTERM');
    if (!payload.params.ignoresStop) process.exit(0);
  });
  const shell = spawn('sh', ['-c', script], { stdio: ['ignore', 1, 2], env: { ...process.env, ...payload.env } });
  shell.on('exit', (code) => process.exit(code ?? 1));
});
