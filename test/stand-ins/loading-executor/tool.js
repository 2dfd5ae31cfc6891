import { spawnSync } from 'node:child_process';

const loadedAt = Date.now();
const level = process.env.LOG_LEVEL;
const copy = Object.assign({}, process.env);

/** Runs params.script, and prints what this module made of its variables. */
export function run({ params }, askedAt) {
  const { stdout, stderr, status } = spawnSync('sh', ['-c', params.script ?? 'true'], { encoding: 'utf8' });
  const { env, execArgv, argv } = process;
  const seen = { level, copy, env, execArgv, argv, cwd: process.cwd(), umask: process.umask() };
  const data = { isWarm: loadedAt < askedAt, hasRare: globalThis.hasRare === true, stdout, stderr, seen };
  console.log(`AGOR_EXECUTOR_RESULT ${JSON.stringify(data)}`);
  process.exitCode = status;
}
