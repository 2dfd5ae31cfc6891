import { Exit, Failure } from '../base/failure.ts';
import { readKeyFile } from '../model/key-file.ts';
import type { Settings } from './settings.ts';

/** Why a secret of the settings, or the key that `--usai-for` needs, cannot be read. */
export function keyProblems({ secret, usaiKeyFile }: Settings, needsUsai: boolean): Failure[] {
  const missing = new Failure(
    Exit.setup,
    '--usai-for needs a USAi key.',
    'Name a file that holds it with --usai-key-file, or set USAI_API_KEY.',
  );
  const usai =
    usaiKeyFile === undefined ? process.env.USAI_API_KEY?.trim() || missing : needsUsai && readKeyFile(usaiKeyFile);
  return [...secret.map(({ name, file }) => readKeyFile(file, name)), needsUsai && usai].filter(
    (value) => value instanceof Failure,
  );
}
