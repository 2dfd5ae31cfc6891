import { signal } from '../../base/processes.ts';
import { type Result, type RunOptions, run, start } from '../../base/spawn.ts';

export type ProgramOptions = RunOptions & { abort: AbortSignal };

/** Runs a program to its end. An abort kills its whole process group, and is thrown once that has gone. */
export async function runProgram(argv: string[], { abort, ...options }: ProgramOptions): Promise<Result> {
  abort.throwIfAborted();
  const result = await run(argv, options, async (...args) => {
    const child = await start(...args);
    const kill = () => signal(-child.pid, 'SIGKILL');
    if (abort.aborted) kill();
    abort.addEventListener('abort', kill);
    child.exited.then(() => abort.removeEventListener('abort', kill));
    return child;
  });
  abort.throwIfAborted();
  return result;
}
