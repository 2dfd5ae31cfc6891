import { Exit, Failure } from '../base/failure.ts';
import { lastWords, type Result, type RunOptions, run, type start } from '../base/spawn.ts';
import { formatDuration } from '../base/time.ts';
import type { Step } from './plan.ts';

/** Runs one call to a backend. A time-out is an error that names the step; the exit code is left to the caller. */
export async function runStep(
  step: Step,
  options: Omit<RunOptions, 'timeoutMs'>,
  launch?: typeof start,
): Promise<Result> {
  const result = await run(step.argv, { ...options, timeoutMs: step.timeoutMs }, launch);
  if (result.timedOut) throw timedOut(step.what, step.timeoutMs);
  return result;
}

export function timedOut(step: string, ms: number): Failure {
  const fix = 'Run "agor-sandbox doctor". If the backend is only slow, raise --create-timeout.';
  return new Failure(Exit.sandbox, `"${step}" timed out after ${formatDuration(ms)}.`, fix);
}

/** For a call that normally takes a second or two. A short --create-timeout shortens this too, to a point. */
export function quickLimit(createTimeout = Number.POSITIVE_INFINITY): number {
  return Math.min(Math.max(createTimeout, 10_000), 60_000);
}

export function quickStep(what: string, argv: string[], { createTimeout }: { createTimeout: number }): Step {
  return { what, argv, timeoutMs: quickLimit(createTimeout) };
}

export function cutOff(step: string, stderr: string): Failure {
  const what = `"${step}" lost its connection to the sandbox: ${lastWords({ stdout: '', stderr }, 2)}.`;
  return new Failure(Exit.sandbox, what, 'What was written to the worktree is kept. Start the work again.');
}
