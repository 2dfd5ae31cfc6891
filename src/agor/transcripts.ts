import { basename, dirname, join } from 'node:path';
import { TOOL_STATES } from '../agents/folder.ts';
import { databaseOf, HANDOVER } from '../agents/opencode.ts';
import { copyGuestFile, guestFilesUnder } from '../base/guest-files.ts';
import { tryLstat } from '../base/paths.ts';
import type { Ledger } from './ledger.ts';

function transcriptsIn(state: string): string[] {
  return TOOL_STATES.flatMap(({ transcripts }) => transcripts ?? []).flatMap(({ folder, file }) =>
    guestFilesUnder(join(state, folder))
      .filter((path) => file.test(path))
      .map((path) => join(folder, path)),
  );
}

export function bookDatabase(ledger: Ledger, folder: string): void {
  const session = ledger.folders[basename(folder)];
  if (!session || tryLstat(join(folder, HANDOVER)) || !tryLstat(join(folder, databaseOf(session)))) return;
  ledger.databases[databaseOf(session)] = basename(folder);
}

/**
 * Books the new transcripts of a folder to the session of its latest turn. The first session to write a path keeps
 * it, so a user cannot replace the transcript of a session that they may not prompt.
 */
export function bookTranscripts(ledger: Ledger, folder: string): void {
  const name = basename(folder);
  const session = ledger.folders[name] ?? undefined;
  const changedAt = (holder: string, path: string) => tryLstat(join(dirname(folder), holder, path))?.mtimeMs ?? 0;
  for (const path of transcriptsIn(folder)) {
    const known = ledger.transcripts[path];
    if (known && known.session !== session) continue;
    // Users may each have gone on from a copy of one imported conversation.
    if (known && session === undefined && changedAt(known.folder, path) >= changedAt(name, path)) continue;
    ledger.transcripts[path] = { folder: name, session };
  }
}

/** Copies a session's transcripts into `folder`. One without a session is known by the ids in its name. */
export function bringTranscripts(ledger: Ledger, folder: string, session: string, conversationId?: string): void {
  const isNamedForIt = (path: string) =>
    (conversationId !== undefined && path.includes(conversationId)) || path.endsWith(`-${session.slice(0, 8)}.json`);
  for (const [path, transcript] of Object.entries(ledger.transcripts)) {
    if (transcript.session === undefined && isNamedForIt(path)) transcript.session = session;
    if (transcript.session !== session || transcript.folder === basename(folder)) continue;
    copyGuestFile(join(dirname(folder), transcript.folder, path), folder, path);
  }
}
