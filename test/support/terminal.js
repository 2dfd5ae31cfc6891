import { join } from 'node:path';
import { stripVTControlCharacters } from 'node:util';
import { execa, execaSync } from 'execa';
import { until } from './wait.js';
import { BIN, WITHOUT_TAP, write } from './world.js';

/** Puts the built command on a world's PATH. */
export function installCommand(world) {
  write(join(world.root, 'bin', 'agor-sandbox'), `#!/bin/sh\nexec '${process.execPath}' -- '${BIN}' "$@"\n`, 0o755);
}

/** An interactive shell on a real pseudo-terminal, in the world's worktree. */
export async function openTerminal(t, world, shell = 'bash --norc') {
  installCommand(world);
  const [program, ...prefix] = WITHOUT_TAP;
  const script = execa(program, [...prefix, 'script', '-qfc', `tty; exec ${shell}`, '/dev/null'], {
    cwd: world.worktree,
    env: { ...world.env, TERM: 'xterm', PS1: 'host> ' },
    extendEnv: false,
    reject: false,
    buffer: false,
  });
  const close = () => {
    script.kill('SIGKILL');
    return script;
  };
  t.teardown(close);
  let unread = '';
  script.stdout.setEncoding('utf8').on('data', (text) => {
    unread += text;
  });
  /** Waits until the screen shows this, and returns the match. What came before it is then forgotten. */
  const expect = async (pattern) => {
    const plain = () => stripVTControlCharacters(unread).replaceAll('\r', '');
    const match = await until(`${pattern} shows`, () => pattern.exec(plain()), 30_000).catch((error) => {
      throw new Error(`${error.message}, after: ${plain()}`);
    });
    unread = match.input.slice(match.index + match[0].length);
    return match;
  };
  const [device] = await expect(/\/dev\/pts\/\d+/);
  const stty = (...args) => execaSync('stty', ['-F', device, ...args]).stdout;
  stty('rows', '30', 'cols', '200');
  const type = (keys) => void script.stdin.write(keys);
  return {
    close,
    device,
    stty,
    type,
    expect,
    /** Types a line, and waits for this. */
    enter(line, pattern) {
      type(`${line}\r`);
      return expect(pattern);
    },
  };
}
