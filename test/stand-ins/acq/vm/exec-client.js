// `msb exec` and `sbx exec`: their flags, and what each does to stdin, output and the exit code.
import { once } from 'node:events';
import { appendFileSync } from 'node:fs';
import { constants } from 'node:os';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { isUp, machineExists, readSpec, runInGuest } from './machine.js';

const MAX_FRAME_BYTES = 4 * 1024 * 1024;
const VALUE_FLAGS = { '-u': 'user', '--user': 'user', '-w': 'cwd', '--workdir': 'cwd', '-e': 'env', '--env': 'env' };
const SWITCHES = {
  msb: ['--stream', '-t', '--tty', '--no-tty', '-q', '--quiet'],
  sbx: ['-i', '--interactive', '-t', '--tty', '-it'],
};

function parse(backend, args) {
  const rest = [...args];
  const options = { env: {}, switches: [] };
  // sbx follows `docker exec`: whatever comes after the name is the command.
  while (rest.length > 0 && rest[0] !== '--' && !(backend === 'sbx' && options.name)) {
    const word = rest.shift();
    const [, flag = word, inline] = /^(--[a-z]+)=(.*)$/s.exec(word) ?? [];
    const key = Object.hasOwn(VALUE_FLAGS, flag) && VALUE_FLAGS[flag];
    if (key === 'env') {
      const [name, ...value] = (inline ?? rest.shift() ?? '').split('=');
      options.env[name] = value.join('=');
    } else if (key) options[key] = inline ?? rest.shift();
    else if (SWITCHES[backend].includes(word)) options.switches.push(word);
    else if (word.startsWith('-') || options.name) return { problem: `unexpected argument '${word}'` };
    else options.name = word;
  }
  const argv = rest[0] === '--' ? rest.slice(1) : rest;
  return options.name && argv.length > 0 ? { ...options, argv } : { problem: 'a name and a command are needed' };
}

const print = (channel, chunk) => process[channel].write(chunk);

async function msbExec(folder, { argv, env, cwd = '/home/agent', switches }) {
  // It would start a stopped sandbox, but keeps no secret's value from the create.
  const [secret] = readSpec(folder).secretNames;
  if (secret && !(await isUp(folder))) {
    return { code: 1, problem: `invalid config: secret ${secret}: host environment variable ${secret} is not set` };
  }
  const streams = switches.includes('--stream');
  let input = process.stdin.isTTY ? undefined : process.stdin;
  if (input && !streams) {
    const whole = await buffer(input);
    input = whole.length > MAX_FRAME_BYTES ? undefined : whole;
  }
  const held = [];
  const onOutput = (channel, chunk) => {
    if (machineExists(folder)) appendFileSync(join(folder, 'exec.log'), chunk);
    if (streams) print(channel, chunk);
    else held.push([channel, chunk]);
  };
  const unreadWarning = streams && 'msb: warning: failed to forward stdin to guest\n';
  const exit = await runInGuest(folder, { argv, env, cwd, input, onOutput, diesWithClient: true, unreadWarning });
  for (const [channel, chunk] of held) print(channel, chunk);
  // After a success msb stays until its last read of stdin returns.
  if (streams && exit.code === 0 && input?.readable)
    await Promise.race([once(input.resume(), 'data'), once(input, 'end')]);
  return exit.signal ? { code: 255 } : exit;
}

async function sbxExec(folder, { argv, env, cwd = readSpec(folder).mounts[0]?.path, switches }) {
  const input = switches.some((flag) => /^-(i|-interactive)/.test(flag)) ? process.stdin : undefined;
  const exit = await runInGuest(folder, { argv, env, cwd, input, onOutput: print });
  return exit.signal ? { code: 128 + constants.signals[exit.signal] } : exit;
}

function run(backend, parent, args) {
  const options = parse(backend, args);
  if (options.problem) return { code: backend === 'msb' ? 2 : 1, problem: options.problem };
  const folder = join(parent, options.name);
  if (!machineExists(folder)) return { code: 1, problem: `no sandbox named ${options.name}` };
  return (backend === 'msb' ? msbExec : sbxExec)(folder, options);
}

/** Uses this process's stdio, and resolves to the exit code. */
export async function execClient(backend, parent, args) {
  const { code, problem } = await run(backend, parent, args);
  if (problem) console.error(`${backend}: ${problem}`);
  process.stdin.destroy();
  return code;
}
