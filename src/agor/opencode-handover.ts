import { basename, dirname, join } from 'node:path';
import { databaseOf, HANDOVER } from '../agents/opencode.ts';
import { Exit, Failure } from '../base/failure.ts';
import { copyGuestFile } from '../base/guest-files.ts';
import type { Ledger } from './ledger.ts';
import type { Session } from './session.ts';

/*
 * A conversation alone moves to another agent folder, by OpenCode's own export and import. That runs in the guest before
 * any agent does, since the host opens no database that a task wrote.
 */

/** One database for all of a user's sessions in a branch, as format 1 of an agent folder has it. */
const SHARED_DATABASE = 'data/opencode/opencode.db';

/** $1 is the handover folder, and $2 the conversation. No plugin, setting or cache is loaded beside the copies. */
const MOVE = `for copy in "$1"/*.db; do
  (cd / && XDG_DATA_HOME=$1/data XDG_CACHE_HOME=$1/cache OPENCODE_DB=$copy opencode export --pure "$2" >"$1/found") && break
  rm -f "$1/found"
done
rm -rf "$1"/*.db* "$1/data" "$1/cache"
test -s "$1/found" && opencode import --pure "$1/found" && rm -r "$1"`;

/** Copies the databases that may hold a session's conversation. Returns the guest's command that takes it over. */
export function stageHandover(
  ledger: Ledger,
  folder: string,
  session: string,
  row: Session | undefined,
): string[] | undefined {
  const database = databaseOf(session);
  const holder = ledger.databases[database];
  if (holder === basename(folder)) return undefined;
  if (row === undefined) {
    const what = 'the daemon did not say which conversation this session has.';
    throw new Failure(Exit.sandbox, what, 'Check that it is running, and send the prompt again.');
  }
  const id = row.conversationId;
  if (id === undefined) return undefined;
  const everywhere = (path: string) => Object.keys(ledger.folders).map((name) => join(name, path));
  const sources = holder ? [join(holder, database)] : [...everywhere(database), ...everywhere(SHARED_DATABASE)];
  const copied = sources.filter((path, index) => {
    const [source, copy] = [join(dirname(folder), path), join(HANDOVER, `${String(index).padStart(4, '0')}.db`)];
    copyGuestFile(`${source}-wal`, folder, `${copy}-wal`);
    return copyGuestFile(source, folder, copy);
  });
  return copied.length > 0 ? ['sh', '-c', MOVE, 'sh', join(folder, HANDOVER), id] : undefined;
}
