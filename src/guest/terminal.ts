import { type ChildProcess, spawnSync } from 'node:child_process';
import type { TerminalSize } from '../protocol/job.ts';
import type { Children } from './children.ts';

/* Node cannot make a pseudo-terminal, so util-linux's `script` does, and `stty` sizes it. */

const WORD = 'AGOR_SANDBOX_WORD_';

/** Ctrl-Z has no shell to return to, so a command that stops is brought back at once. Claude Code waits for that. */
const NEVER_STOPPED = `set -m; exec 4>&2 2>/dev/null; (exec 2>&4 4>&-; exec "$@"); code=$?
  while [ $code -gt 128 ] && kill -0 %1; do fg >/dev/null; code=$?; done; exit $code`;

/** A shell says that it is in a sandbox. bash's own files set PS1 anew, so there it is marked before each prompt. */
const MARKED_PROMPT = {
  PS1: '(sandbox) $PWD $ ',
  PROMPT_COMMAND: 'case $PS1 in *"(sandbox) "*) ;; *) PS1="(sandbox) $PS1" ;; esac',
};

export function missingForTerminal(PATH: string | undefined): string | undefined {
  return ['script', 'stty', 'tty'].find(
    (program) => spawnSync(program, ['--version'], { env: { PATH }, stdio: 'ignore' }).error,
  );
}

/** `script` takes only a line of shell. The words go in variables, so that none of them is part of that line. */
function lineFor(count: number): string {
  const names = Array.from({ length: count }, (_, index) => `${WORD}${index}`);
  return `set -- ${names.map((name) => `"$${name}"`).join(' ')}; unset ${names.join(' ')}
    stty rows "$1" cols "$2"; export SHELL="$3"; shift 3; tty >&3; exec 3>&-
    ${NEVER_STOPPED}`;
}

/** Starts the command on a new terminal, which follows `size` at each SIGWINCH. */
export function startOnTerminal(
  children: Children,
  argv: string[],
  env: NodeJS.ProcessEnv,
  stdio: number[],
  size: TerminalSize,
): ChildProcess {
  const words = [String(size.rows), String(size.columns), env.SHELL ?? '/bin/bash', ...argv];
  const script = children.start(
    ['script', '--quiet', '--return', '--flush', '--command', lineFor(words.length), '/dev/null'],
    {
      ...(env.PS1 === undefined && MARKED_PROMPT),
      ...env,
      SHELL: '/bin/sh',
      ...Object.fromEntries(words.map((word, index) => [`${WORD}${index}`, word])),
    },
    [...stdio, 'pipe'],
  );
  script.stdio[3]?.once('data', (device: Buffer) => {
    const resize = () =>
      spawnSync('stty', ['-F', String(device).trim(), 'rows', String(size.rows), 'cols', String(size.columns)]);
    process.on('SIGWINCH', resize);
    resize();
  });
  return script;
}
