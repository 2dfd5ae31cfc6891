import { fstatSync } from 'node:fs';
import { asFailure } from '../base/failure.ts';
import { warn } from '../base/output.ts';
import { ignoreSignals } from '../base/signals.ts';
import { firstWord } from './args.ts';
import { runLauncher } from './launcher.ts';

/** Agor pipes a payload in, and gives settings and at most a session's id. Only another call needs the commands. */
function isFromAgor(argv: string[]): boolean {
  const asksForHelp = argv.some((arg) => /^(--help|--version|-[hvV])$/.test(arg));
  return (
    !asksForHelp && /^([\da-f-]{36}|\{session_id\})?$/.test(firstWord(argv) ?? '') && !fstatSync(0).isCharacterDevice()
  );
}

async function main(argv: string[]): Promise<number> {
  if (argv[0] === '_spare') return (await import('../sandbox/spare-keeper.ts')).runSpareKeeper();
  const code = isFromAgor(argv) ? undefined : await (await import('./dispatch.ts')).dispatch(argv);
  return code ?? runLauncher(argv);
}

function fail(error: unknown): never {
  const failure = asFailure(error);
  warn(failure.message);
  process.exit(failure.exitCode);
}

ignoreSignals();
process.on('uncaughtException', fail);
// An explicit exit: a lease's teardown hangs on it, and must not wait for a stray handle to close.
main(process.argv.slice(2)).then((code) => process.exit(code), fail);
