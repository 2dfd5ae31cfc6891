/** The wrapper's own exit codes. Any other code is the executor's, or 128+N after signal N. */
export const Exit = { usage: 2, setup: 3, input: 4, refused: 5, sandbox: 6 } as const;

/** The one error type that users see: what happened, what to do about it, and the exit code. */
export class Failure extends Error {
  readonly exitCode: number;
  readonly what: string;
  readonly fix: string;
  override readonly name = 'Failure';

  constructor(exitCode: number, what: string, fix: string) {
    super(`${what} ${fix}`);
    this.exitCode = exitCode;
    this.what = what;
    this.fix = fix;
  }
}

export function errorCode(error: unknown): string | undefined {
  return error instanceof Error && 'code' in error && typeof error.code === 'string' ? error.code : undefined;
}

export function errorText(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** A full disk, a quota, and `ulimit -f`. */
export const NO_ROOM = ['ENOSPC', 'EDQUOT', 'EFBIG'];

export function asFailure(error: unknown): Failure {
  if (error instanceof Failure) return error;
  const code = errorCode(error) ?? '';
  if ([...NO_ROOM, 'EROFS', 'EACCES'].includes(code)) {
    return new Failure(Exit.setup, `${errorText(error)}.`, 'Free some space there, or make it writable for this user.');
  }
  return new Failure(Exit.sandbox, `unexpected error: ${errorText(error)}.`, 'Run "agor-sandbox doctor".');
}
