import { asFailure } from '../base/failure.ts';
import { warn } from '../base/output.ts';
import { ignoreSignals } from '../base/signals.ts';
import { dispatch } from './dispatch.ts';
import { runLauncher } from './launcher.ts';

async function main(argv: string[]): Promise<number> {
  if (argv[0] === '_spare') return (await import('../sandbox/spare-keeper.ts')).runSpareKeeper();
  return (await dispatch(argv)) ?? runLauncher(argv);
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
